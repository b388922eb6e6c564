# Every key of a study, with its default. docs/keys.md explains them.
defaults:
  - _self_
  - estimator: null  # before `model`, so that a model's file can choose its own
  - model: null

assume: null
estimators: null
reference: null
scenarios: null
n: [20, 100, 500]  # where the model has no grid of its own
design: null
replicates: 10000
precision: null
seed: 1922
level: 0.95
estimands: null
null_value: 0
null_when: null
hypotheses: null
measures: null
failures: each
timeout: null
bands:
  bias: [-0.1, 0.1]
  variance: [0.9, 1.1]
  coverage: [0.7, 1.3]
  normality: [0, 0.05]
  rate: [-0.6, -0.4]

title: null
statement: null
formula: null
probes: null
claims: null
figures: null

report: true
out: null
jobs: null
backend: loky
scheduler: null
