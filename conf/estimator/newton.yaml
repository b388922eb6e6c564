name: newton
scoring: false
start: null
starts: null
tolerance: 1.0e-8
max_iterations: null
profile: false
inference: null
