title: Ancillary statistics
statement: >
  A statistic is ancillary if its law is free of θ. It says nothing about θ alone, but can say how
  precise the estimate is: for a Cauchy location, the error among samples of like observed
  information follows that, and not the expected information.
formula: \mathrm{Var}(\hat{\theta} \mid a) \approx 1 / J(\hat{\theta})

model: [uniform, normal, cauchy]
estimators: {}
n: 5
replicates: 50000

probes:
  ratio: {name: law_of_statistic, statistic: first_over_max, shift: 2, where: {model: uniform}}
  residual: {name: law_of_statistic, statistic: first_residual, shift: 2, where: {model: normal}}
  rank: {name: law_of_statistic, statistic: first_rank, shift: 2, where: {model: cauchy}}
  control: {name: law_of_statistic, statistic: mean, shift: 2, where: {model: normal}}
  conditioning: {name: conditional_variance, n: 40, where: {model: cauchy}}

claims:
  - claim: X/max, a standardised residual and a rank have laws free of θ
    quantity: distance
    unless: {probe: control}
    below: 0.04
  - claim: The mean, as a control, does not
    quantity: distance
    where: {probe: control}
    above: 0.2
  - claim: Among samples of like observed information J, the squared error is about 1/J
    quantity: conditional_mse
    per: inverse_observed
    between: [0.85, 1.25]
  - claim: Where J is least or greatest, the expected information misleads
    quantity: conditional_mse
    per: inverse_expected
    where: {inverse_observed: [smallest, largest]}
    outside: [0.85, 1.25]

figures:
  laws:
    title: Distribution functions under three values of θ
    caption: Those of an ancillary statistic coincide. The values lie two standard errors apart.
    quantity: cdf
    x: x
    colour: shift
    panels: statistic
    xlabel: value of the statistic
    ylabel: distribution function
    styles: {shift=-2: line, shift=0: dashed, shift=2: dotted}
    labels: {cauchy: Cauchy, first_over_max: X₁ / max, first_residual: standardised residual,
             first_rank: rank of X₁, mean: mean (not ancillary),
             shift=-2: smaller θ, shift=0: true θ, shift=2: larger θ}
  conditioning:
    title: The observed information tells the precision
    caption: Samples in eight groups by their observed information J. The diagonal is 1/J.
    quantity: [conditional_mse, inverse_expected]
    x: inverse_observed
    guide: diagonal
    xlabel: 1 / observed information
    ylabel: mean squared error
    styles: {conditional_mse: points}
    labels: {conditional_mse: in each group of samples, inverse_expected: 1 / expected information}
