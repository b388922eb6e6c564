# @package _global_
model:
  name: normal
  mu: 0
  sigma: 1
  known: []
n: [10, 100, 1000]
