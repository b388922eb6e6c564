# @package _global_
model:
  name: multinomial
  p: [0.2, 0.3, 0.5]
  categories: null
  known: []
n: [20, 200, 2000]
