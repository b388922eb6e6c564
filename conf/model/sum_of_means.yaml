# @package _global_
model:
  name: sum_of_means
  theta1: 1
  theta2: 2
  known: []
n: [10, 100, 1000]
