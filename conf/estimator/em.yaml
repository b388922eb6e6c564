name: em
accelerate: true
start: null
starts: null
tolerance: 1.0e-8
max_iterations: null
profile: false
inference: null
