# @package _global_
model:
  name: gamma
  shape: 2
  rate: 1
  known: []
n: [20, 200, 2000]
