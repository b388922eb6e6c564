# @package _global_
model:
  name: negative_binomial
  mean: 3
  size: 2
  known: []
n: [50, 500, 2000]
