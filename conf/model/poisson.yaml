# @package _global_
model:
  name: poisson
  rate: 3
  known: []
n: [10, 100, 1000]
