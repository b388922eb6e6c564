title: The score and the information
statement: >
  At the true value the score has mean 0, its variance equals minus the mean Hessian, which is the
  Fisher information, and over √n it tends to a normal law. All three fail when the support
  depends on the parameter.
formula: E[s] = 0, \quad \mathrm{Var}(s) = -E[H] = I, \quad S_n / \sqrt{n} \to N(0, I)

model: [poisson, gamma, uniform]
estimators: {}
n: [5, 500]
replicates: 20000

probes: {moments: score_moments}

claims:
  - claim: The score has mean 0
    quantity: mean_score
    where: {n: largest}
    unless: {model: uniform}
    between: [-0.025, 0.025]
  - claim: Its variance and minus the mean Hessian both equal I
    quantity: [variance_gap, hessian_gap]
    where: {n: largest}
    unless: {model: uniform}
    between: [-0.08, 0.08]
  - claim: The score over √n is normal in the limit
    quantity: normal_distance
    where: {n: largest}
    unless: {model: uniform}
    below: 0.05
  - claim: For the uniform law the score's mean is not 0
    quantity: mean_score
    where: {model: uniform}
    outside: [-0.5, 0.5]
  - claim: For the uniform law neither the variance nor the Hessian gives E[s²]
    quantity: [variance_gap, hessian_gap]
    where: {model: uniform}
    outside: [-0.5, 0.5]
  - claim: For the uniform law the score is not normal
    quantity: normal_distance
    where: {model: uniform}
    above: 0.5

figures:
  matrices:
    title: Three ways to the information
    caption: Per observation, at the true value, with Monte Carlo SEs in parentheses.
    kind: matrices
    quantity: [score_variance, minus_hessian, information]
    where: {n: largest}
    labels: {score_variance: Var(score), minus_hessian: "−E[Hessian]", information: "I = E[score²]"}
