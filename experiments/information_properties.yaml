title: Properties of the Fisher information
statement: >
  Information adds over independent data, so a sample has nI. A one-to-one transform of the data
  keeps it, and censoring or merging cells loses some. Under new parameters it becomes JᵀIJ.
formula: I_{X,Y} = I_X + I_Y, \quad I_{T(Y)} \le I_Y, \quad I_\phi = J^\top I_\theta J

scenarios:
  normal mean: {model: {name: normal, known: [sigma]}}
  exponential: {model: exponential}
  three cells: {model: multinomial}
estimators: {}
n: 10
replicates: 100000

probes:
  sample: score_moments
  independent:
    {name: statistic_information, statistic: [first, last_positive], n: 2, where: {model: normal}}
  one_to_one: {name: statistic_information, statistic: first_cubed, n: 1}
  merged: {name: statistic_information, statistic: first_positive, n: 1, where: {model: multinomial}}
  censored: {name: censoring, unless: {model: multinomial}}
  new_parameters: reparameterised

claims:
  - claim: A sample has n times the information of one observation
    quantity: variance_gap
    between: [-0.05, 0.05]
  - claim: The information in one observation and in the sign of another adds up
    quantity: information_in
    per: information_in_parts
    where: {probe: independent}
    between: [0.95, 1.05]
  - claim: A one-to-one transform, y³, keeps the information
    quantity: information_in
    per: theory
    where: {probe: one_to_one}
    between: [0.99, 1.01]
  - claim: Merging two cells loses information
    quantity: information_in
    per: theory
    where: {probe: merged}
    below: 1
  - claim: Censoring loses information
    quantity: censored_information
    per: theory
    below: 1
  - claim: The later the censoring, the less is lost
    quantity: censored_information
    rises_with: limit
  - claim: For log and logit parameters the information is JᵀIJ
    quantity: transformation_gap
    between: [-0.02, 0.02]

figures:
  censoring:
    title: Information against the censoring limit
    caption: The share of an observation's information that min(y, limit) keeps.
    quantity: censored_information
    per: theory
    x: limit
    guide: 1
    xlabel: censoring limit
    ylabel: share of the information kept
