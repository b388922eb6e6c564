# @package _global_
model:
  name: tobit
  beta: [0.5, 1]
  sigma: 1
  coefficients: null
  known: []
n: [30, 300, 1000]
