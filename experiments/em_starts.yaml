title: EM's limit depends on its start
statement: >
  EM climbs to a stationary point near its start, which may be a local maximum or a saddle. Several
  starts find the global maximum.
formula: \ell(\theta_{k+1}) \ge \ell(\theta_k)

model: mixture
estimators: {}
n: 400

probes: {starts: em_starts}

claims:
  - claim: From every start the likelihood never falls
    quantity: least_gain
    above: -1e-12
  - claim: The few starts of the em estimator find the highest maximum of a whole grid of starts
    quantity: shortfall
    below: 1e-4
  - claim: Some starts lead to the global maximum
    quantity: starts
    where: {limit: global maximum}
    above: 0
  - claim: In the mixture others lead to a local maximum
    quantity: starts
    where: {model: mixture, limit: local maximum}
    above: 0
  - claim: Starts with equal means lead to a saddle
    quantity: starts
    where: {model: mixture, limit: saddle}
    above: 0

figures:
  basins:
    title: Paths of EM on the log-likelihood
    caption: >
      Each path begins at a ring, and the shading shows where EM ends from each start. Contours lie
      0.5, 2, 4, 8, … below the highest point. Any further parameters start at their estimates.
    kind: surface
    quantity: [log_ratio, basin, path, maximum]
    labels: {global maximum: to the global maximum, local maximum: to a local maximum,
             saddle: to a saddle, none: to no maximum, log_ratio: log-likelihood ratio,
             mu0: μ₀, mu1: μ₁}
