# @package _global_
model:
  name: ferguson
  theta: 0.3
  known: []
n: [10, 100, 1000]
