title: Three fits of a survival trial
statement: >
  The example of Morris, White and Crowther (2019, Statistics in Medicine). Where the hazard rises
  with time, an exponential fit is biased for the log hazard ratio and overstates its standard
  error, while Weibull and Cox fits are sound. Each band is the value from their 1,600 stored fits
  (tpmorris/simtutorial) ± 4 of their Monte Carlo SEs and 7 of this study's.
formula: h(t) = 0.1\,\gamma\,t^{\gamma - 1} \exp(-0.5\,\mathrm{trt})

model:
  name: regression
  family: weibull
  formula: y ~ trt
  covariates: {trt: {name: bernoulli, p: 0.5}}
  beta: {Intercept: -2.302585092994046, trt: -0.5}
  shape: [1, 1.5]
  censoring: {at: 5}
n: 300
replicates: 5000
estimands: {trt: trt}
estimators:
  exponential: {name: mle, family: exponential}
  weibull: mle
  cox: cox

claims:
  - {claim: "γ = 1, exponential: bias −0.0029", measure: bias,
     where: {model.shape: 1, estimator: exponential}, between: [-0.0445, 0.0387]}
  - {claim: "γ = 1, exponential: empirical SE 0.2093", measure: emp_se,
     where: {model.shape: 1, estimator: exponential}, between: [0.1798, 0.2388]}
  - {claim: "γ = 1, exponential: model SE 0.2079", measure: model_se,
     where: {model.shape: 1, estimator: exponential}, between: [0.2059, 0.2099]}
  - {claim: "γ = 1, exponential: coverage 0.9544", measure: coverage,
     where: {model.shape: 1, estimator: exponential}, between: [0.9129, 0.9959]}
  - {claim: "γ = 1, Weibull: bias −0.0032", measure: bias,
     where: {model.shape: 1, estimator: weibull}, between: [-0.0449, 0.0385]}
  - {claim: "γ = 1, Weibull: empirical SE 0.2094", measure: emp_se,
     where: {model.shape: 1, estimator: weibull}, between: [0.1799, 0.2389]}
  - {claim: "γ = 1, Weibull: model SE 0.2080", measure: model_se,
     where: {model.shape: 1, estimator: weibull}, between: [0.2060, 0.2100]}
  - {claim: "γ = 1, Weibull: coverage 0.9544", measure: coverage,
     where: {model.shape: 1, estimator: weibull}, between: [0.9129, 0.9959]}
  - {claim: "γ = 1, Cox: bias −0.0021", measure: bias,
     where: {model.shape: 1, estimator: cox}, between: [-0.0437, 0.0395]}
  - {claim: "γ = 1, Cox: empirical SE 0.2091", measure: emp_se,
     where: {model.shape: 1, estimator: cox}, between: [0.1797, 0.2385]}
  - {claim: "γ = 1, Cox: model SE 0.2080", measure: model_se,
     where: {model.shape: 1, estimator: cox}, between: [0.2060, 0.2100]}
  - {claim: "γ = 1, Cox: coverage 0.9544", measure: coverage,
     where: {model.shape: 1, estimator: cox}, between: [0.9129, 0.9959]}
  - {claim: "γ = 1.5, exponential: bias 0.0494", measure: bias,
     where: {model.shape: 1.5, estimator: exponential}, between: [0.0219, 0.0769]}
  - {claim: "γ = 1.5, exponential: empirical SE 0.1381", measure: emp_se,
     where: {model.shape: 1.5, estimator: exponential}, between: [0.1187, 0.1575]}
  - {claim: "γ = 1.5, exponential: model SE 0.1539", measure: model_se,
     where: {model.shape: 1.5, estimator: exponential}, between: [0.1530, 0.1548]}
  - {claim: "γ = 1.5, exponential: coverage 0.9600", measure: coverage,
     where: {model.shape: 1.5, estimator: exponential}, between: [0.9210, 0.9990]}
  - {claim: "γ = 1.5, Weibull: bias 0.0048", measure: bias,
     where: {model.shape: 1.5, estimator: weibull}, between: [-0.0254, 0.0350]}
  - {claim: "γ = 1.5, Weibull: empirical SE 0.1516", measure: emp_se,
     where: {model.shape: 1.5, estimator: weibull}, between: [0.1303, 0.1729]}
  - {claim: "γ = 1.5, Weibull: model SE 0.1541", measure: model_se,
     where: {model.shape: 1.5, estimator: weibull}, between: [0.1532, 0.1550]}
  - {claim: "γ = 1.5, Weibull: coverage 0.9556", measure: coverage,
     where: {model.shape: 1.5, estimator: weibull}, between: [0.9146, 0.9966]}
  - {claim: "γ = 1.5, Cox: bias 0.0062", measure: bias,
     where: {model.shape: 1.5, estimator: cox}, between: [-0.0239, 0.0363]}
  - {claim: "γ = 1.5, Cox: empirical SE 0.1511", measure: emp_se,
     where: {model.shape: 1.5, estimator: cox}, between: [0.1298, 0.1724]}
  - {claim: "γ = 1.5, Cox: model SE 0.1542", measure: model_se,
     where: {model.shape: 1.5, estimator: cox}, between: [0.1533, 0.1551]}
  - {claim: "γ = 1.5, Cox: coverage 0.9575", measure: coverage,
     where: {model.shape: 1.5, estimator: cox}, between: [0.9174, 0.9976]}

figures:
  fits:
    title: Bias and standard errors as the hazard rises
    caption: Bands are 99% Monte Carlo intervals. At γ = 1 the exponential model is right.
    plots:
      - {measure: bias, x: model.shape, colour: estimator, guide: 0, xlabel: shape γ, ylabel: bias}
      - {measure: relative_se_error, x: model.shape, colour: estimator, guide: 0, xlabel: shape γ,
         ylabel: "error in the model SE, %"}
