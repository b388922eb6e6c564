# @package _global_
model:
  name: meta_analysis
  formula: y ~ 1
  covariates: {}
  beta: {}
  tau2: 0.1
  variances: [0.02, 0.05, 0.1, 0.2, 0.4]
  fixed: false
  known: []
estimator:
  name: reml
n: [10]
