# @package _global_
model:
  name: neyman_scott
  sigma2: 1
  repeats: 2
  known: []
n: [10, 100, 1000]
