title: How EM converges
statement: >
  Each EM step maximises a function Q that touches the log-likelihood from below, so the likelihood
  never falls. EM reaches the maximum that Newton's method finds, but linearly, at the rate of the
  fraction of missing information, where Newton's method is quadratic.
formula: \theta_{k+1} - \hat{\theta} \approx (1 - I_{\text{complete}}^{-1} I_{\text{observed}})\,(\theta_k - \hat{\theta})

model: [censored_normal, disequilibrium, linkage, latent_multinomial]
estimators: {}
n: 5000

probes:
  sampled: {name: em_convergence, unless: {model: latent_multinomial}}
  counted:
    {name: em_convergence, counts: [50, 10], n: 60, start: 0.01, where: {model: latent_multinomial}}

claims:
  - claim: EM never lowers the likelihood
    quantity: least_gain
    above: -1e-12
  - claim: Q never lies above the log-likelihood
    quantity: q_excess
    below: 1e-12
  - claim: EM reaches the maximum that Newton's method finds
    quantity: gap_to_newton
    below: 1e-5
  - claim: Its errors shrink by the fraction of missing information
    quantity: rate
    minus: missing_information
    between: [-0.02, 0.02]
  - claim: Newton's errors are bounded by a multiple of the squared error before
    quantity: quadratic_constant
    where: {method: newton}
    below: 3
  - claim: EM's are not
    quantity: quadratic_constant
    where: {method: em}
    above: 3
  - claim: On the counts (50, 10), from 0.01, EM goes to θ = 2
    quantity: estimate
    where: {probe: counted}
    between: [1.99999, 2.00001]
  - claim: It does so at the rate 0.8
    quantity: rate
    where: {probe: counted}
    between: [0.799, 0.801]

figures:
  errors:
    title: Error against iteration
    caption: The distance left to the maximum, in standard errors. A straight line is a linear rate.
    quantity: error
    x: iteration
    colour: method
    yscale: log
    styles: {method=newton: marked, method=em: line}
    labels: {em: EM, newton: Newton, error: distance to the maximum}
  q_function:
    title: Q touches the log-likelihood from below
    caption: Along the first parameter, and measured from the point where they touch.
    quantity: [log_ratio, q, given]
    x: at
    ylabel: log-likelihood
    styles: {q: dashed, given: vertical}
    labels: {log_ratio: log-likelihood, q: Q, given: current value, theta: θ}
