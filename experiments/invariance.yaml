title: The MLE is invariant
statement: >
  Maximising over σ, σ² or 1/σ² gives the same fit, and the MLE of a many-to-one transform such as
  μ² is the transform of the MLE. Bias and Wald intervals depend on the choice; likelihood-ratio
  intervals don't.
formula: \widehat{g(\theta)} = g(\hat{\theta})

scenarios:
  spread: {model: {name: normal, known: [mu]}}
  squared mean: {model: {name: normal, mu: 1, known: [sigma]}, n: 10}
estimators: {}
n: [5, 10, 20, 50]
replicates: 20000

probes:
  scales: {name: parameter_powers, powers: [1, 2, -2], unless: {scenario: squared mean}}
  square: {name: parameter_powers, powers: [2], where: {scenario: squared mean}}

claims:
  - claim: Maximising over the parameter, its square or its inverse square gives the same fit
    quantity: same_fit
    where: {probe: scales}
    above: 0.99
  - claim: The MLE of μ² is the square of the MLE of μ
    quantity: same_fit
    where: {probe: square}
    above: 0.99
  - claim: The relative bias changes with the parameterisation
    quantity: relative_bias
    where: {scenario: spread, n: smallest, power: [1, 2, -2]}
    rises_with: power
  - claim: So does the coverage of Wald intervals
    quantity: wald_coverage
    where: {scenario: spread, n: smallest, power: [2, 1, -2]}
    rises_with: power
  - claim: Likelihood-ratio intervals cover in the same samples whichever is used
    quantity: same_ratio_test
    where: {probe: scales}
    above: 0.99

figures:
  coverage:
    title: Coverage by parameterisation
    caption: In the normal model θ is σ. The three likelihood-ratio curves coincide.
    quantity: [wald_coverage, ratio_coverage]
    where: {probe: scales}
    colour: power
    panels: quantity
    guide: theory
    ylabel: coverage
    styles: {power=2: dashed, power=-2: dotted}
    labels: {power=1: for θ, power=2: for θ², power=-2: for 1/θ², theory: nominal,
             wald_coverage: Wald interval, ratio_coverage: Likelihood-ratio interval}
