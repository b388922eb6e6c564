# @package _global_
defaults:
  - override /estimator: em

model:
  name: free_mixture
  weights: [0.3, 0.7]
  means: [0, 4]
  sds: [1, 1]
  components: null
  collapse: 0.05
  known: []
n: [200, 1000]
