title: A cluster trial with ten clinics
statement: >
  Five clinics are treated and five are not, so the data hold ten independent units, however many
  patients each has. The z test of a mixed model takes its variances as known, and rejects a true
  null too often. Kenward and Roger's test and CR2 refer to t with 8 degrees of freedom, and don't.
formula: Y_{ij} = \beta_0 + \beta_1 \mathrm{trt}_i + b_i + e_{ij}

model:
  name: regression
  formula: y ~ trt + (1 | clinic)
  groups: {clinic: {size: 20}}
  covariates: {trt: {name: arms, shares: [0.5, 0.5], per: clinic}}
  random: {clinic: {sd: 0.5}}
n: 10
replicates: 20000
estimands: {trt: trt}
estimators:
  z: reml
  Kenward-Roger: {name: reml, inference: [kenward_roger]}
  CR2: {name: ols, cluster: clinic, inference: [cr2]}

claims:
  - claim: The z test rejects too often, about as P(|t₈| > 1.96) = 0.086 says
    measure: rejection_rate
    where: {estimator: z}
    between: [0.07, 0.1]
  - claim: Kenward-Roger and CR2 keep their level
    measure: rejection_rate
    unless: {estimator: z}
    between: [0.038, 0.062]

figures:
  size:
    title: Rejections of a true null
    caption: Bars are 99% Monte Carlo intervals, and the dashed line is the nominal level.
    measure: rejection_rate
    x: estimator
    styles: {rejection_rate: points}
    guide: 0.05
    ylabel: type I error
