title: Wilks' theorem
statement: >
  At the true value twice the log-likelihood ratio tends to χ², as do the Wald and score statistics.
  If the true value lies on the boundary, half the ratio's law is a point mass at 0.
formula: 2\,(\ell(\hat{\theta}) - \ell(\theta)) \to \chi^2_p

scenarios:
  gamma: {model: gamma}
  on the boundary: {model: {name: latent_multinomial, theta: 4}, n: [100, 2000]}
estimators: {}
n: [15, 500]

probes: {tests: classical_tests}

claims:
  - claim: Twice the log-likelihood ratio is χ² in the limit
    quantity: limit_distance
    where: {statistic: ratio, n: largest}
    unless: {scenario: on the boundary}
    below: 0.06
  - claim: So are the Wald and score statistics
    quantity: limit_distance
    where: {statistic: [wald, score], n: largest}
    unless: {scenario: on the boundary}
    below: 0.06
  - claim: The likelihood-ratio test has its nominal size
    quantity: rejection_rate
    minus: theory
    where: {statistic: ratio, n: largest}
    between: [-0.02, 0.02]
  - claim: On the boundary the ratio is 0 in half the samples
    quantity: share_at_zero
    where: &boundary {scenario: on the boundary, model.theta: 4, statistic: ratio, n: largest}
    between: [0.46, 0.54]
  - claim: There its law is half a point mass at 0 and half χ²₁
    quantity: limit_distance
    where: *boundary
    below: 0.06

figures:
  quantiles:
    title: Wald, score and ratio statistics against their limit
    caption: >
      The limit is χ². On the boundary that of the Wald and ratio statistics is an even mixture of
      χ² laws. Bands are 99% Monte Carlo intervals.
    quantity: quantile
    x: limit_quantile
    colour: statistic
    guide: diagonal
    xlabel: quantile of the limit law
    ylabel: simulated quantile
    labels: {wald: Wald, ratio: likelihood ratio}
