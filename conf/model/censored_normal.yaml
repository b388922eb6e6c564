# @package _global_
defaults:
  - override /estimator: em

model:
  name: censored_normal
  theta: 0
  sigma: 1
  limit: 0.5
  known: [sigma]
n: [10, 100, 1000]
