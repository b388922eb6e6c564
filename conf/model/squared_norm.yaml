# @package _global_
model:
  name: squared_norm
  eta: 10
  known: []
n: [10, 100, 1000]
