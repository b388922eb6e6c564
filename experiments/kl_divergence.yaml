title: Information is the curvature of the Kullback-Leibler divergence
statement: >
  Near the true value the divergence is a quadratic form in the Fisher information. For a normal
  mean that is exact at any distance.
formula: \mathrm{KL}(\theta, \theta + \Delta) \approx \tfrac{1}{2} \Delta^\top I \Delta

scenarios:
  normal mean: {model: {name: normal, known: [sigma]}}
  Poisson: {model: poisson}
  gamma: {model: gamma}
estimators: {}

probes: {divergence: kl_curve}

claims:
  - claim: For a small step the divergence is ½ΔᵀIΔ
    quantity: kl
    per: quadratic
    where: {step: [-0.01, 0.01]}
    between: [0.93, 1.07]
  - claim: For a normal mean that is exact
    quantity: kl
    minus: quadratic
    where: {scenario: normal mean}
    between: [-1e-6, 1e-6]
  - claim: The divergence is positive away from the truth
    quantity: kl
    unless: {step: 0}
    above: 0

figures:
  divergence:
    title: The divergence and its quadratic approximation
    caption: One parameter moves by Δ at a time.
    quantity: [kl, quadratic]
    unless: {parameter: all}
    x: delta
    xlabel: Δ
    ylabel: divergence
    styles: {quadratic: dashed}
    labels: {kl: "KL(θ, θ + Δ)", quadratic: ½ΔᵀIΔ}
