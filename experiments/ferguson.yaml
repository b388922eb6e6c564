title: Ferguson's inconsistent MLE
statement: >
  The density is continuous in θ and the parameter space is compact, yet the MLE tends to 1 whatever
  θ is. Near 1 the density has so tall a spike that one observation under it outweighs all others.
formula: \hat{\theta}_n \to 1

model: {name: ferguson, theta: [0.2, 0.4, 0.6]}
n: [10, 100, 1000]
replicates: 1000

probes:
  likelihood: {name: surface, n: 150, where: {model.theta: smallest}}

claims:
  - claim: The MLE is near 1, whatever θ is
    measure: median_estimate
    where: {n: largest}
    above: 0.98
  - claim: It moves towards 1 as n grows
    measure: median_estimate
    rises_with: n

figures:
  estimates:
    title: Estimates along n, and one likelihood
    caption: On the right, one sample of 150. A spike stands on every large observation.
    plots:
      - measure: median_estimate
        colour: model.theta
        guide: theory
        ylabel: median of the MLE
        labels: {model.theta: θ, theory: true θ}
      - kind: surface
        quantity: [log_ratio, maximum, truth]
        yscale: symlog
        xlabel: θ
        ylabel: log-likelihood ratio to the truth
