title: A rate faster than √n
statement: >
  The support of U(0, θ) depends on θ, so the theorem doesn't apply. The MLE, the largest
  observation, converges at rate n to an exponential limit, and its variance falls far below the
  information bound.
formula: n\,(\theta - \hat{\theta}) / \theta \to \mathrm{Exp}(1)

model: uniform
n: [3, 30, 300]

probes: {bound: information_bound}

claims:
  - claim: The error shrinks like 1/n
    check: rate
    between: [-1.1, -0.9]
  - claim: The scaled error is exponential in the limit
    check: limit
    where: {n: largest}
    verdict: agrees
  - claim: The variance lies below the naive bound 1/(n·E[score²])
    measure: variance
    per: information_bound
    below: 1

figures:
  scaled_errors:
    title: Scaled errors against Exp(1)
    caption: The scaled error is n(θ − θ̂)/θ.
    kind: histograms
  variance:
    title: The variance and the naive bound
    measure: variance
    quantity: information_bound
    yscale: log
    ylabel: variance
    labels: {variance: variance of the MLE, information_bound: naive bound θ²/n}
