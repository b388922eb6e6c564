title: The Neyman-Scott problem
statement: >
  When every group brings a parameter of its own, the MLE of the common one is inconsistent. With
  pairs of normal values it tends to σ²/2, and in a two-period logit to 2β. A likelihood that is
  free of the groups' parameters repairs both.
formula: \hat{\sigma}^2 \to \sigma^2\,\frac{m - 1}{m}

scenarios:
  normal groups: {model: neyman_scott, n: [3, 10, 100, 1000]}
  larger groups: {model: {name: neyman_scott, repeats: [2, 4, 8, 16]}, estimator: mle, n: 50}
  panel logit: {model: panel_logit}
estimators: {mle: mle, repaired: neyman_scott}
n: [60, 250, 1000]

claims:
  - claim: With pairs the MLE tends to σ²/2
    measure: mean_estimate
    per: theory
    where: {scenario: normal groups, model.repeats: 2, estimator: mle, n: largest}
    between: [0.49, 0.51]
  - claim: Its coverage tends to 0
    measure: coverage
    where: {scenario: normal groups, estimator: mle, n: largest}
    below: 0.01
  - claim: The likelihood of the differences removes the bias
    measure: relative_bias
    where: {scenario: normal groups, estimator: repaired, n: largest}
    between: [-0.02, 0.02]
  - claim: The bias fades as the groups grow
    measure: relative_bias
    where: {scenario: larger groups}
    rises_with: model.repeats
  - claim: In the panel logit the MLE tends to 2β
    measure: mean_estimate
    per: theory
    where: {scenario: panel logit, estimator: mle, n: largest}
    between: [1.95, 2.05]
  - claim: Conditioning on each unit's total repairs it
    measure: mean_estimate
    per: theory
    where: {scenario: panel logit, estimator: repaired, n: largest}
    between: [0.975, 1.025]
  - claim: The intervals of the repaired estimators cover
    measure: coverage
    minus: theory
    where: {estimator: repaired, n: largest}
    between: [-0.02, 0.02]

figures:
  along_n:
    title: Both estimators along n
    plots:
      - measure: mean_estimate
        unless: {scenario: larger groups}
        colour: estimator
        guide: theory
        ylabel: mean estimate
        labels: {theory: ideal, mle: MLE, normal groups: "normal groups, σ²", panel logit: "panel logit, β"}
      - measure: coverage
        unless: {scenario: larger groups}
        colour: estimator
        guide: theory
        labels: {theory: ideal, mle: MLE, normal groups: "normal groups, σ²", panel logit: "panel logit, β"}
  along_repeats:
    title: The bias fades as the groups grow
    measure: relative_bias
    where: {scenario: larger groups}
    x: model.repeats
    guide: 0
    xlabel: values in a group, m
    ylabel: relative bias of the MLE of σ²
