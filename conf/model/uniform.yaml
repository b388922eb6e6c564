# @package _global_
model:
  name: uniform
  theta: 1
  known: []
n: [10, 100, 1000]
