# @package _global_
model:
  name: rainfall
  dry: 0.4
  scale: 50
  capacity: 100
  known: []
n: [30, 300, 3000]
