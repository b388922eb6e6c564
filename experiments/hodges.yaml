title: Hodges' superefficient estimator
statement: >
  Setting a small sample mean to 0 beats the information bound at θ = 0 and matches it at every
  other fixed θ. The price is a risk that grows without bound ever nearer to 0.
formula: \tilde{\theta} = \bar{Y} \cdot 1\{|\bar{Y}| \ge n^{-1/4}\}

model:
  name: normal
  mu: [0, 0.05, 0.1, 0.14, 0.18, 0.22, 0.26, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2]
  known: [sigma]
estimator: hodges.py:Hodges
n: [25, 100, 400]

claims:
  - claim: At θ = 0 its risk lies far below I⁻¹/n
    measure: mse
    per: theory
    where: {model.mu: 0, n: largest}
    below: 0.5
  - claim: Near 0 it lies far above
    measure: mse
    per: theory
    where: {n: largest, value: largest}
    above: 2
  - claim: Far from 0 it is I⁻¹/n
    measure: mse
    per: theory
    where: {model.mu: 1.2, n: largest}
    between: [0.88, 1.12]

figures:
  risk:
    title: Scaled risk against θ
    caption: The dashed line is the risk of the sample mean. The risk is symmetric about 0.
    measure: mse
    per: theory
    x: model.mu
    colour: n
    guide: 1
    xlabel: θ
    ylabel: mean squared error / (I⁻¹/n)
