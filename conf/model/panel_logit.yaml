# @package _global_
model:
  name: panel_logit
  beta: 1
  known: []
n: [100, 300, 1000, 3000]
