title: The MLE of a wrong model
statement: >
  If the fitted family doesn't hold the truth, the MLE tends to the member that is closest in
  Kullback-Leibler divergence. Its covariance is the sandwich, so Wald intervals cover wrongly and
  sandwich intervals rightly.
formula: \sqrt{n}\,(\hat{\theta} - \theta^*) \to N(0, A^{-1} B A^{-1})

scenarios:
  gamma fitted as exponential: {model: gamma, assume: exponential}
  negative binomial fitted as Poisson: {model: negative_binomial, assume: poisson}
n: [30, 150, 750]
replicates: 20000

probes: {divergence: kl_to_assumed}

claims:
  - claim: The estimates centre on the closest member
    check: bias
    where: {n: largest}
    verdict: agrees
  - claim: They close in on it as n grows
    measure: rmse
    falls_with: n
  - claim: Their variance is the sandwich
    check: variance
    where: {n: largest}
    verdict: agrees
  - claim: Wald intervals don't cover as claimed
    check: coverage
    where: {n: largest}
    verdict: differs
  - claim: Sandwich intervals do
    check: sandwich_coverage
    where: {n: largest}
    verdict: agrees

figures:
  closest_member:
    title: Estimates over the divergence
    caption: >
      The divergence from the true law to each member of the fitted family, and behind it the
      density of the estimates.
    quantity: [kl, closest]
    x: at
    estimates: true
    ylabel: KL(truth, fitted)
    styles: {closest: vertical}
    labels: {kl: divergence, closest: closest member}
