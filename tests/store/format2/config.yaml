model:
  name: code/study.py:pairs
  effect: [0, 1]
assume: null
estimators:
  mean:
    name: code/study.py:mean
  ols:
    name: ols
    resamples: 19
    formula: y ~ x
    inference: [wald, hc3, percentile]
n: [8]
reference: null
design: null
replicates: 40
precision: null
seed: 1922
level: 0.95
estimands:
  x: effect
  mean: code/study.py:own_mean
null_value: 0
null_when: null
hypotheses: null
measures: ['code/study.py:largest']
failures: each
remedies: false
solve: null
timeout: null
bands:
  bias: [-0.1, 0.1]
  variance: [0.9, 1.1]
  coverage: [0.7, 1.3]
  normality: [0, 0.05]
  rate: [-0.6, -0.4]
title: A stored study of methods
statement: null
formula: null
probes: null
claims: null
figures: null
tables: null
report: false
