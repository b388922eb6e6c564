model:
  name: normal
  mu: 0
  sigma: [1, 2]
  known: []
assume: null
estimators:
  mle:
    name: mle
    start: null
    starts: null
    tolerance: 1.0e-08
    max_iterations: null
    profile: false
  picky:
    name: code/methods.py:picky
n: [5]
reference: null
design: null
replicates: 40
precision: null
seed: 1922
level: 0.95
bands:
  bias: [-0.1, 0.1]
  variance: [0.9, 1.1]
  coverage: [0.7, 1.3]
  normality: [0, 0.05]
  rate: [-0.6, -0.4]
title: A stored study
statement: null
formula: null
probes:
  moments:
    name: score_moments
claims:
- claim: The bias of the mean is below 3
  measure: bias
  where:
    parameter: mu
    estimator: mle
  between: [-3, 3]
- claim: The score has mean 0
  quantity: mean_score
  between: [-5, 5]
figures: null
report: false
