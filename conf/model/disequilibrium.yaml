# @package _global_
defaults:
  - override /estimator: em

model:
  name: disequilibrium
  mu_x: 0
  mu_y: 0.5
  sigma_x: 1
  sigma_y: 2
  known: []
n: [100, 300, 1000]
