# @package _global_
model:
  name: cauchy
  location: 0
  scale: 1
  known: [scale]
n: [10, 100, 1000]
