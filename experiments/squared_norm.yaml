title: The MLE of a squared length
statement: >
  From one normal vector in n dimensions, the MLE of the mean's squared length is too large by n on
  average. The likelihood of the squared length alone, a noncentral χ², gives a far better estimate.
formula: E\,\|X\|^2 = \|\theta\|^2 + n

model: squared_norm
estimators: {MLE: mle, noncentral χ²: neyman_scott}
n: [5, 10, 20, 50, 100]

claims:
  - claim: The MLE's bias equals the dimension
    measure: bias
    per: n
    where: {estimator: MLE}
    between: [0.85, 1.15]
  - claim: The noncentral χ² estimate has the smaller mean squared error
    comparison: mse
    below: 0

figures:
  along_the_dimension:
    title: Both estimators along the dimension
    plots:
      - {measure: bias, colour: estimator, xscale: linear, xlabel: dimension n, guide: 0}
      - measure: rmse
        colour: estimator
        xscale: linear
        xlabel: dimension n
        ylabel: root mean squared error
