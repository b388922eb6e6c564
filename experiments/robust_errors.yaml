title: Robust standard errors with three treated units
statement: >
  The design of Angrist and Pischke (2009, Mostly Harmless Econometrics, table 8.1.1). With three of
  thirty units treated, every robust t test rejects a true null too often, even under equal
  variances, where the conventional test is exact. Each band is the value from 25,000 replicates in
  vikjam/mostly-harmless-replication ± 4 of their Monte Carlo SEs and 7 of this study's.
formula: \mathrm{sd}(Y) = 1 \text{ if treated, and } \sigma \text{ otherwise}

model:
  name: regression
  formula: y ~ trt
  formulas: {sigma: ~ 0 + I(1 - trt)}
  covariates: {trt: {name: arms, shares: [0.9, 0.1]}}
scenarios: # the coefficient is log σ
  σ = 0.5: {model: {beta: {sigma_I(1 - trt): -0.6931471805599453}}}
  σ = 0.85: {model: {beta: {sigma_I(1 - trt): -0.16251892949777494}}}
  σ = 1: {model: {beta: {sigma_I(1 - trt): 0}}}
n: 30
replicates: 25000
estimands: {trt: trt}
estimator: {name: ols, inference: [wald, hc0, hc1, hc2, hc3]}

claims:
  - {claim: "σ = 0.5: the conventional test rejects 0.249", measure: wald_rejection_rate,
     where: {scenario: σ = 0.5}, between: [0.2189, 0.2791]}
  - {claim: "σ = 0.5: HC0 rejects 0.212", measure: hc0_rejection_rate,
     where: {scenario: σ = 0.5}, between: [0.1836, 0.2404]}
  - {claim: "σ = 0.5: HC1 rejects 0.201", measure: hc1_rejection_rate,
     where: {scenario: σ = 0.5}, between: [0.1731, 0.2289]}
  - {claim: "σ = 0.5: HC2 rejects 0.159", measure: hc2_rejection_rate,
     where: {scenario: σ = 0.5}, between: [0.1336, 0.1844]}
  - {claim: "σ = 0.5: HC3 rejects 0.114", measure: hc3_rejection_rate,
     where: {scenario: σ = 0.5}, between: [0.0919, 0.1361]}
  - {claim: "σ = 0.85: the conventional test rejects 0.084", measure: wald_rejection_rate,
     where: {scenario: σ = 0.85}, between: [0.0647, 0.1033]}
  - {claim: "σ = 0.85: HC0 rejects 0.188", measure: hc0_rejection_rate,
     where: {scenario: σ = 0.85}, between: [0.1608, 0.2152]}
  - {claim: "σ = 0.85: HC1 rejects 0.175", measure: hc1_rejection_rate,
     where: {scenario: σ = 0.85}, between: [0.1486, 0.2014]}
  - {claim: "σ = 0.85: HC2 rejects 0.140", measure: hc2_rejection_rate,
     where: {scenario: σ = 0.85}, between: [0.1159, 0.1641]}
  - {claim: "σ = 0.85: HC3 rejects 0.102", measure: hc3_rejection_rate,
     where: {scenario: σ = 0.85}, between: [0.0809, 0.1231]}
  - {claim: "σ = 1: the conventional test rejects 0.049", measure: wald_rejection_rate,
     where: {scenario: σ = 1}, between: [0.0340, 0.0640]}
  - {claim: "σ = 1: HC0 rejects 0.177", measure: hc0_rejection_rate,
     where: {scenario: σ = 1}, between: [0.1504, 0.2036]}
  - {claim: "σ = 1: HC1 rejects 0.165", measure: hc1_rejection_rate,
     where: {scenario: σ = 1}, between: [0.1392, 0.1908]}
  - {claim: "σ = 1: HC2 rejects 0.131", measure: hc2_rejection_rate,
     where: {scenario: σ = 1}, between: [0.1075, 0.1545]}
  - {claim: "σ = 1: HC3 rejects 0.097", measure: hc3_rejection_rate,
     where: {scenario: σ = 1}, between: [0.0764, 0.1176]}
  # What follows from them
  - claim: Under equal variances the conventional test keeps its level
    check: size
    where: {scenario: σ = 1}
    verdict: agrees

figures:
  size:
    title: Rejections of a true null
    caption: Bars are 99% Monte Carlo intervals, and the dashed line is the nominal level.
    measure: [wald_rejection_rate, hc0_rejection_rate, hc1_rejection_rate, hc2_rejection_rate, hc3_rejection_rate]
    x: scenario
    styles: {wald_rejection_rate: points, hc0_rejection_rate: points, hc1_rejection_rate: points,
             hc2_rejection_rate: points, hc3_rejection_rate: points}
    guide: 0.05
    ylabel: type I error
    labels: {wald_rejection_rate: conventional, hc0_rejection_rate: HC0, hc1_rejection_rate: HC1,
             hc2_rejection_rate: HC2, hc3_rejection_rate: HC3}
