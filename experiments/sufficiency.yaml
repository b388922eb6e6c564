title: Sufficient statistics
statement: >
  Two samples with the same sufficient statistic have proportional likelihoods, the law of the data
  given it is free of θ, and it keeps all the information. It is minimal if only such samples have
  proportional likelihoods. Outside exponential families no statistic of fixed size will do, as the
  Cauchy law illustrates (Pitman, Koopman and Darmois).
formula: f(y; \theta) = g(T(y); \theta)\,h(y)

model: [poisson, normal, uniform, cauchy]
estimators: {}
n: 5
replicates: 50000

probes:
  pairs_sum: {name: shared_statistic, <<: &sum {statistic: sum, where: {model: poisson}}}
  pairs_moments:
    name: shared_statistic
    <<: &moments {statistic: [mean, mean_square], where: {model: [normal, cauchy]}}
  pairs_max: {name: shared_statistic, statistic: max, where: {model: uniform}}
  given_sum: {name: law_of_statistic, statistic: first, given: sum, where: {model: poisson}}
  given_moments:
    {name: law_of_statistic, statistic: first, given: [mean, mean_square], where: {model: normal}}
  given_max: {name: law_of_statistic, statistic: first, given: max, where: {model: uniform}}
  given_last: {name: law_of_statistic, statistic: first, given: last, n: 2, unless: {model: cauchy}}
  kept_sum: {name: statistic_information, <<: *sum}
  kept_moments: {name: statistic_information, <<: *moments}
  kept_median: {name: statistic_information, statistic: median, where: {model: [poisson, normal]}}

claims:
  - claim: Samples with the same sum, mean and squares, or maximum have proportional likelihoods
    quantity: proportional_if_equal
    unless: {model: cauchy}
    above: 0.99
  - claim: "The statistics are minimal: samples in which they differ don't"
    quantity: proportional_if_unequal
    unless: {model: cauchy}
    below: 0.01
  - claim: Given the statistic, the law of an observation is free of θ
    quantity: distance
    where: {probe: [given_sum, given_moments, given_max]}
    below: 0.04
  - claim: Given a statistic that is not sufficient, it is not
    quantity: distance
    where: {probe: given_last}
    above: 0.04
  - claim: The sufficient statistic keeps all the information
    quantity: information_in
    per: theory
    where: {probe: [kept_sum, kept_moments]}
    unless: {model: cauchy}
    between: [0.99, 1.01]
  - claim: The median doesn't
    quantity: information_in
    per: theory
    where: {probe: kept_median}
    below: 0.9
  - claim: Cauchy samples with equal mean and variance have different likelihoods
    quantity: proportional_if_equal
    where: {model: cauchy}
    below: 0.01

figures:
  shared_statistic:
    title: Likelihoods of two samples that share a statistic
    caption: Each is scaled to a peak of 1, so proportional likelihoods coincide.
    quantity: likelihood
    x: at
    colour: sample
    panels: statistic
    ylabel: relative likelihood
    styles: {sample=2: dashed}
    labels: {sum: same sum, max: same maximum, mean and mean_square: same mean and variance,
             sample=1: one sample, sample=2: another, poisson: Poisson, cauchy: Cauchy, mu: μ, theta: θ}
