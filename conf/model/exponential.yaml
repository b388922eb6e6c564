# @package _global_
model:
  name: exponential
  rate: 2
  known: []
n: [10, 100, 1000]
