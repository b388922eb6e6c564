title: Laws with atoms and a density
statement: >
  The likelihood multiplies the probability of each atom seen by the density of every other
  observation, and the theorem holds as ever. An estimator that takes the atoms for ordinary values
  is inconsistent.
formula: L(\theta) = \prod_{\text{atoms}} P_\theta(y_i) \prod_{\text{others}} f_\theta(y_i)

scenarios:
  rainfall: {model: rainfall}
  tobit:
    model: tobit
    estimators: {mle: mle, least squares: least_squares.py:LeastSquares}
n: [20, 100, 800]
replicates: 20000

probes: {data: data_law}

claims:
  - claim: The MLE is N(θ, I⁻¹/n), and its intervals cover
    check: [bias, variance, normality, coverage]
    where: {estimator: mle, n: largest}
    verdict: agrees
  - claim: Least squares stays at least 15% off each true parameter
    measure: relative_bias
    where: {estimator: least squares}
    outside: [-0.15, 0.15]

figures:
  atoms:
    title: Data with their atoms
    quantity: [bin, atom]
    x: y
    ylabel: probability
    styles: {bin: bars, atom: stems}
    labels: {bin: "continuous part, by bin"}
  bias:
    title: Bias along n in the tobit model
    measure: bias
    where: {model: tobit}
    colour: estimator
    guide: 0
    labels: {mle: MLE, beta0: β₀, beta1: β₁, sigma: σ}
