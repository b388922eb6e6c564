title: Fixed effects against random ones as clusters multiply
statement: >
  With a coefficient for each pair of rows, the parameters multiply with the data, and the MLE of σ
  tends to σ/√2. Its intervals for the slope are then too short at any n. Random effects need one
  parameter for all clusters, so the theorem holds again. They also use the differences between
  clusters, which is right here because the effects are independent of x.
formula: \hat{\sigma}^2_{\mathrm{fixed}} \to \sigma^2\,\frac{m - 1}{m}

model:
  name: regression
  formula: y ~ x + (1 | pair)
  groups: {pair: {size: 2}}
  beta: {x: 0.5}
  random: {pair: {sd: 1}}
n: [5, 12, 30]
replicates: 3000
estimands: {x: x, sigma: sigma}
estimators:
  random: neyman_scott
  fixed: {name: mle, formula: y ~ x + C(pair)}

claims:
  - claim: With fixed effects σ is underestimated by about 1 − 1/√2, however many pairs there are
    measure: relative_bias
    where: {estimator: fixed, parameter: sigma, n: largest}
    between: [-0.34, -0.28]
  - claim: So the slope's intervals cover about 82% of the time
    measure: coverage
    where: {estimator: fixed, parameter: x, n: largest}
    between: [0.76, 0.87]
  - claim: With random effects, by REML, that bias is gone
    measure: relative_bias
    where: {estimator: random, parameter: sigma, n: largest}
    between: [-0.03, 0.03]
  - claim: And the slope's intervals cover
    measure: coverage
    where: {estimator: random, parameter: x, n: largest}
    between: [0.91, 0.98]
  - claim: Random effects estimate the slope more precisely
    comparison: mse
    where: {parameter: x, n: largest}
    above: 0

figures:
  along_n:
    title: Both fits as the pairs multiply
    plots:
      - {measure: mean_estimate, where: {parameter: sigma}, colour: estimator, guide: 1,
         xlabel: pairs, ylabel: mean estimate of σ}
      - {measure: coverage, where: {parameter: x}, colour: estimator, guide: 0.95,
         xlabel: pairs, ylabel: coverage of the slope}
