title: The likelihood ratio for a variance of 0
statement: >
  A variance of 0 lies on the edge of its domain, where Wilks's theorem fails. As the clusters
  multiply, half of the estimates are exactly 0, and the likelihood ratio tends to an even mixture
  of 0 and χ²₁. Against χ²₁ alone a 5% test rejects 2.5% of the time. With few clusters more than
  half are 0, and even the mixture is conservative.
formula: 2\,(\hat{\ell} - \ell_0) \to \tfrac{1}{2}\chi^2_0 + \tfrac{1}{2}\chi^2_1

model:
  name: regression
  formula: y ~ 1 + (1 | clinic)
  groups: {clinic: {size: 2}}
  random: {clinic: {sd: 0}}
n: [3, 30, 250]  # the share at 0 is P(F ≤ n/(n − 1)): 0.646 at n = 3
replicates: 5000
estimands: {sd_Intercept: sd_Intercept}
estimator: {name: mle, inference: [profile]}
measures: [zero_variance.py:share_at_zero, zero_variance.py:rejected_by_chi2, zero_variance.py:mean_ratio]

claims:
  - claim: In the end about half of the estimates are 0
    measure: share_at_zero
    where: {n: largest}
    between: [0.46, 0.58]
  - claim: With few clusters more are
    measure: share_at_zero
    where: {n: smallest}
    above: 0.58
  - claim: The ratio's mean tends to ½, where that of χ²₁ is 1
    measure: mean_ratio
    where: {n: largest}
    between: [0.35, 0.6]
  - claim: Against the mixture the test rejects about 5% of the time
    measure: rejection_rate
    where: {n: largest}
    between: [0.025, 0.07]
  - claim: Against χ²₁ it rejects half as often
    measure: rejected_by_chi2
    where: {n: largest}
    between: [0.008, 0.04]

figures:
  along_n:
    title: The ratio against its limit
    plots:
      - {measure: share_at_zero, guide: 0.5, xlabel: clusters, ylabel: share of estimates at 0}
      - measure: [rejection_rate, rejected_by_chi2]
        guide: 0.05
        xlabel: clusters
        ylabel: type I error
        labels: {rejection_rate: against the mixture, rejected_by_chi2: against χ²₁}
