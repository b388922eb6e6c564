# @package _global_
defaults:
  - override /estimator: em

model:
  name: linkage
  theta: 0.6
  known: []
n: [20, 200, 2000]
