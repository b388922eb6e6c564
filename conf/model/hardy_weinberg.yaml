# @package _global_
model:
  name: hardy_weinberg
  p: 0.3
  known: []
n: [10, 100, 1000]
