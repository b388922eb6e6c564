# @package _global_
model:
  name: scipy
  distribution: weibull_min
  params: {c: 1.5, scale: 2}
  known: []
n: [20, 100, 500]
