# @package _global_
model:
  name: regression
  family: normal
  link: null
  formula: y ~ x
  formulas: {}
  covariates: {}
  beta: {}
  groups: {}
  random: {}
  mean: null
  fixed: false
  censoring: {}
  trials: null
  params: {}
  known: []
n: [50, 200, 1000]
