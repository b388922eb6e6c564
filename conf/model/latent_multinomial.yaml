# @package _global_
defaults:
  - override /estimator: em

model:
  name: latent_multinomial
  theta: 2
  known: []
n: [60, 600, 6000]
