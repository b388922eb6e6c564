title: The erratic coverage of a binomial Wald interval
statement: >
  The coverage of the Wald interval for a proportion doesn't rise steadily with n. It oscillates,
  and one more observation can take it from 0.945 to 0.792.
formula: \hat{p} \pm z \sqrt{\hat{p}\,(1 - \hat{p}) / n}

model: {name: bernoulli, p: 0.005}
n: [200, 300, 400, 500, 591, 592, 700, 850, 953, 954, 1100]
replicates: 15000

probes: {exact: exact_coverage}

claims:
  - claim: The simulated coverage is the one that enumeration gives
    measure: coverage
    minus: exact_coverage
    between: [-0.03, 0.03]
  - claim: At p = 0.005 and n = 591 it is 0.945
    quantity: exact_coverage
    where: {model: bernoulli, model.p: 0.005, n: 591}
    between: [0.9445, 0.9455]
  - claim: At n = 592 it is 0.792
    quantity: exact_coverage
    where: {model: bernoulli, model.p: 0.005, n: 592}
    between: [0.7915, 0.7925]
  - claim: The simulation shows that drop
    measure: coverage
    where: {model: bernoulli, model.p: 0.005, n: [591, 592]}
    falls_with: n

figures:
  coverage:
    title: Simulated coverage on the exact one
    caption: Bars are 99% Monte Carlo intervals.
    quantity: exact_coverage
    measure: coverage
    xscale: linear
    guide: theory
    ylabel: coverage of the Wald interval
    styles: {coverage: points}
    labels: {exact_coverage: exact, coverage: simulated, theory: nominal}
