# @package _global_
defaults:
  - override /estimator: em

model:
  name: mixture
  mu0: 0
  mu1: 2.5
  weight: 0.3
  known: []
n: [100, 1000]
