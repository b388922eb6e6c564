title: When the maximum is unique
statement: >
  In an exponential family the likelihood has one maximum, where the sufficient statistic equals its
  expectation. Elsewhere it may have a ridge, several maxima, or none.
formula: S(y) = E_{\hat{\theta}}[S]

scenarios:
  gamma: {model: gamma}
  sum of two means: {model: sum_of_means}
  mixture: {model: mixture}
  a mean for each value: {model: {name: neyman_scott, repeats: 1}}
estimators: {}
n: 200
replicates: 1000

probes:
  shapes: maxima
  moments: {name: matched_moments, statistic: [mean, mean_log], where: {model: gamma}}
  likelihood: surface

claims:
  - claim: The gamma family, an exponential family, has one maximum
    quantity: one_maximum
    where: {model: gamma}
    above: 0.98
  - claim: There the means of y and of log y equal their expectations
    quantity: moment_gap
    below: 1e-5
  - claim: Two means that enter only by their sum give a ridge
    quantity: ridge
    where: {model: sum_of_means}
    above: 0.98
  - claim: A mixture has several maxima
    quantity: several_maxima
    where: {model: mixture}
    above: 0.9
  - claim: With a mean for each value and an unknown variance there is no maximum
    quantity: no_maximum
    where: {model: neyman_scott}
    above: 0.98

figures:
  likelihoods:
    title: Four likelihoods
    caption: >
      The log-likelihood of one sample. Contours lie 0.5, 2, 4, 8, … below the highest point.
    kind: surface
    quantity: [log_ratio, maximum, truth]
    labels: {gamma: "gamma: one maximum", sum of two means: "sum of two means: a ridge",
             mixture: "mixture: several maxima",
             a mean for each value: "a mean for each value: no maximum",
             log_ratio: log-likelihood ratio, theta1: θ₁, theta2: θ₂, mu0: μ₀, mu1: μ₁, sigma2: σ²}
