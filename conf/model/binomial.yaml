# @package _global_
model:
  name: binomial
  trials: 10
  p: 0.3
  known: []
n: [10, 100, 1000]
