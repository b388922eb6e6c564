title: The MLE is asymptotically normal
statement: >
  In a regular model the error of the maximum likelihood estimate, scaled by √n, tends to a normal
  law whose covariance is the inverse of the Fisher information.
formula: \sqrt{n}\,(\hat{\theta} - \theta) \to N(0, I^{-1})

model: [bernoulli, poisson, normal, gamma, multinomial, hardy_weinberg]
n: [10, 100, 1000]
replicates: 20000

claims:
  - claim: The bias is small beside the standard error
    check: bias
    where: &at_the_largest_n {n: largest, derived: false}
    verdict: agrees
  - claim: The variance is I⁻¹/n
    check: variance
    where: *at_the_largest_n
    verdict: agrees
  - claim: The standardised error is normal
    check: normality
    where: *at_the_largest_n
    verdict: agrees
  - claim: Wald intervals cover as claimed
    check: coverage
    where: *at_the_largest_n
    verdict: agrees

figures:
  histograms:
    kind: histograms
    where: &examples {model: [bernoulli, gamma], parameter: [p, shape]}
  quantiles:
    kind: quantiles
    where: *examples
