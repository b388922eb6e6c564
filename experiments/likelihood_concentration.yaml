title: The likelihood concentrates around the truth
statement: >
  The likelihood is the density read as a function of the parameter. It changes from sample to
  sample, and as n grows it narrows like 1/√n around the true value.
formula: L_n(\theta) = \prod_{i=1}^n f(y_i; \theta), \quad \text{width} \approx 1 / \sqrt{n I}

scenarios:
  Poisson: {model: poisson}
  normal mean: {model: {name: normal, known: [sigma]}}
  normal spread: {model: {name: normal, known: [mu]}}
n: [10, 40, 160, 640]

probes:
  one_observation: {name: density_and_likelihood, where: {scenario: [Poisson, normal spread]}}
  growing: likelihood_curves
  varying: {name: likelihood_curves, samples: 8}

claims:
  - claim: The width of the likelihood, from its curvature at the peak, is 1/√(nI)
    measure: model_se
    per: theory
    where: {n: largest, derived: false}
    between: [0.95, 1.05]
  - claim: The likelihood narrows as n grows
    measure: model_se
    where: {derived: false}
    falls_with: n
  - claim: Its peak lies about that width from the truth
    measure: rmse
    per: theory
    where: {n: largest, derived: false}
    between: [0.9, 1.1]
  - claim: The truth lies near the top of the likelihood as often as theory says
    measure: lr_coverage
    minus: theory
    where: {n: largest}
    between: [-0.025, 0.025]

figures:
  concentration:
    title: The likelihood as n grows and as the sample varies
    caption: >
      Above, one sample of each size. Below, eight samples of the smallest size. Each curve is
      scaled to a peak of 1, with any other parameter held at its true value.
    plots:
      - &curves
        quantity: [likelihood, truth]
        where: {probe: growing}
        unless: {scenario: normal spread, parameter: [sigma, precision]}
        x: at
        colour: n
        ylabel: relative likelihood
        styles: {truth: vertical}
        labels: {mu: μ}
      - {<<: *curves, where: {probe: varying, n: smallest}}
  density_and_likelihood:
    title: Density and likelihood
    caption: >
      One function f(y; θ) read in two ways: above along y for three values of θ, below along θ
      for three single observations. The laws are Poisson(θ), N(0, θ) and N(0, 1/θ).
    plots:
      - quantity: [probability, density]
        unless: {parameter: sigma}
        x: y
        colour: at
        ylabel: density f(y; θ)
        styles: {probability: marked, density: line}
        labels: {at: θ, Poisson: Poisson(θ), normal spread: normal, variance: θ the variance,
                 precision: θ the precision}
      - quantity: likelihood
        where: {probe: one_observation}
        unless: {parameter: sigma}
        x: at
        colour: y
        xlabel: θ
        ylabel: likelihood f(y; θ)
        labels: {Poisson: Poisson(θ), normal spread: normal, variance: θ the variance,
                 precision: θ the precision}
