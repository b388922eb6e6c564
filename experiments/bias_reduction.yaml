title: Bias reduction in a small gamma regression
statement: >
  With 18 observations the MLE of the dispersion is 22% too small, and Wald intervals cover 89%.
  Firth's adjustment takes out the mean bias, and the median adjustment makes an underestimate as
  likely as not. The claims are the results of Kosmidis, Kenne Pagui and Sartori (2020), from the
  10,000 replicates in ikosmidis/brglm2, each ± 4 of their Monte Carlo SEs and 7 of ours.

model:
  name: regression
  family: gamma
  formula: y ~ lot * log(u)
  beta:
    Intercept: 5.503230
    lot[T.second]: -0.584473
    log(u): -0.601918
    lot[T.second]:log(u): 0.034482
  dispersion: 0.0174913
design: clotting.csv  # of McCullagh and Nelder's clotting times
estimators:
  ml: {name: mle, information: expected}
  firth: firth
  median: median_firth
measures: [underestimates.py:too_small]
n: 18
replicates: 4000

claims:
  - {claim: "ML: the dispersion's bias is −0.003838", measure: bias,
     where: {estimator: ml, parameter: dispersion}, between: [-0.004624, -0.003052]}
  - {claim: "ML: its SD is 0.005217", measure: emp_se,
     where: {estimator: ml, parameter: dispersion}, between: [0.004553, 0.005881]}
  - {claim: "ML: 78.77% underestimate it", measure: too_small,
     where: {estimator: ml, parameter: dispersion}, between: [0.7261, 0.8493]}
  - {claim: "ML: the intercept's intervals cover 89.26%", measure: coverage,
     where: {estimator: ml, parameter: Intercept}, between: [0.8459, 0.9393]}
  - {claim: "Firth: the dispersion's bias is 0.000047", measure: bias,
     where: {estimator: firth, parameter: dispersion}, between: [-0.000962, 0.001056]}
  - {claim: "Firth: its SD is 0.006695", measure: emp_se,
     where: {estimator: firth, parameter: dispersion}, between: [0.005842, 0.007548]}
  - {claim: "Firth: 55.00% underestimate it", measure: too_small,
     where: {estimator: firth, parameter: dispersion}, between: [0.4750, 0.6250]}
  - {claim: "Firth: the intercept's intervals cover 93.12%", measure: coverage,
     where: {estimator: firth, parameter: Intercept}, between: [0.8931, 0.9693]}
  - {claim: "Median: the dispersion's bias is 0.000906", measure: bias,
     where: {estimator: median, parameter: dispersion}, between: [-0.000151, 0.001963]}
  - {claim: "Median: its SD is 0.007016", measure: emp_se,
     where: {estimator: median, parameter: dispersion}, between: [0.006123, 0.007909]}
  - {claim: "Median: 49.99% underestimate it", measure: too_small,
     where: {estimator: median, parameter: dispersion}, between: [0.4246, 0.5752]}
  - {claim: "Median: the intercept's intervals cover 93.67%", measure: coverage,
     where: {estimator: median, parameter: Intercept}, between: [0.9000, 0.9734]}

figures:
  dispersion:
    title: Estimates of the dispersion
    plots:
      - {measure: bias, where: {parameter: dispersion}, x: estimator, guide: 0, ylabel: bias,
         styles: {bias: points}}
      - {measure: too_small, where: {parameter: dispersion}, x: estimator, guide: 0.5,
         ylabel: share that are too small, styles: {too_small: points}}
