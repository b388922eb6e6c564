title: Adjusting a trial for its baseline
statement: >
  The example of Siepe and others (2024, Psychological Methods). All three t tests keep their level.
  ANCOVA has the most power, and the change score beats the later score alone only where ρ is above
  one half. Each band is the value from their 10,000 replicates (bsiepe/SimPsychReview) ± 4 of their
  Monte Carlo SEs and 7 of this study's.
formula: \mathrm{after} = \mathrm{effect} \cdot \mathrm{trt} + \rho \cdot \mathrm{before} + \sqrt{1 - \rho^2}\,Z

model:
  name: regression
  formula: after ~ trt + before
  covariates:
    trt: {name: arms, shares: [0.5, 0.5]}
    before: norm
scenarios:
  ρ = 0: {model: {beta: {trt: 0.5, before: 0}, sigma: 1}}
  ρ = 0.5: {model: {beta: {trt: [0, 0.2, 0.5], before: 0.5}, sigma: 0.8660254037844386}}
  ρ = 0.7: {model: {beta: {trt: 0.5, before: 0.7}, sigma: 0.714142842854285}}
n: 100
replicates: 10000
estimands: {trt: trt}
estimators:
  ANCOVA: ols
  change score: {name: ols, formula: I(after - before) ~ trt}
  later score: {name: ols, formula: after ~ trt}

claims:
  - {claim: "Effect 0, ρ = 0.5: ANCOVA rejects 0.0496", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0, estimator: ANCOVA}, between: [0.0257, 0.0735]}
  - {claim: "Effect 0, ρ = 0.5: change score rejects 0.0474", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0, estimator: change score}, between: [0.0240, 0.0708]}
  - {claim: "Effect 0, ρ = 0.5: later score rejects 0.0500", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0, estimator: later score}, between: [0.0260, 0.0740]}
  - {claim: "Effect 0.2, ρ = 0.5: ANCOVA rejects 0.2108", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.2, estimator: ANCOVA}, between: [0.1659, 0.2557]}
  - {claim: "Effect 0.2, ρ = 0.5: change score rejects 0.1715", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.2, estimator: change score}, between: [0.1300, 0.2130]}
  - {claim: "Effect 0.2, ρ = 0.5: later score rejects 0.1646", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.2, estimator: later score}, between: [0.1238, 0.2054]}
  - {claim: "Effect 0.5, ρ = 0: ANCOVA rejects 0.6907", measure: rejection_rate,
     where: {scenario: ρ = 0, model.beta.trt: 0.5, estimator: ANCOVA}, between: [0.6399, 0.7415]}
  - {claim: "Effect 0.5, ρ = 0: change score rejects 0.4137", measure: rejection_rate,
     where: {scenario: ρ = 0, model.beta.trt: 0.5, estimator: change score}, between: [0.3595, 0.4679]}
  - {claim: "Effect 0.5, ρ = 0: later score rejects 0.6940", measure: rejection_rate,
     where: {scenario: ρ = 0, model.beta.trt: 0.5, estimator: later score}, between: [0.6433, 0.7447]}
  - {claim: "Effect 0.5, ρ = 0.5: ANCOVA rejects 0.8130", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.5, estimator: ANCOVA}, between: [0.7701, 0.8559]}
  - {claim: "Effect 0.5, ρ = 0.5: change score rejects 0.6978", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.5, estimator: change score}, between: [0.6473, 0.7483]}
  - {claim: "Effect 0.5, ρ = 0.5: later score rejects 0.6973", measure: rejection_rate,
     where: {scenario: ρ = 0.5, model.beta.trt: 0.5, estimator: later score}, between: [0.6468, 0.7478]}
  - {claim: "Effect 0.5, ρ = 0.7: ANCOVA rejects 0.9296", measure: rejection_rate,
     where: {scenario: ρ = 0.7, model.beta.trt: 0.5, estimator: ANCOVA}, between: [0.9015, 0.9577]}
  - {claim: "Effect 0.5, ρ = 0.7: change score rejects 0.8913", measure: rejection_rate,
     where: {scenario: ρ = 0.7, model.beta.trt: 0.5, estimator: change score}, between: [0.8571, 0.9255]}
  - {claim: "Effect 0.5, ρ = 0.7: later score rejects 0.6944", measure: rejection_rate,
     where: {scenario: ρ = 0.7, model.beta.trt: 0.5, estimator: later score}, between: [0.6437, 0.7451]}
  # What follows from them
  - claim: All three keep their level
    check: size
    where: {model.beta.trt: 0}
    verdict: agrees

figures:
  power:
    title: Power to find an effect of 0.5
    measure: rejection_rate
    where: {model.beta.trt: 0.5}
    x: scenario
    styles: {rejection_rate: points}
    colour: estimator
    ylabel: power
