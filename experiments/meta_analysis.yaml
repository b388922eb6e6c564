title: Intervals from a meta-analysis of ten studies
statement: >
  The design of Di Caterina and Kosmidis (2019, Computational Statistics and Data Analysis). The z
  interval takes the estimated τ² as known, and covers too seldom as soon as the studies differ.
  Hartung and Knapp's t interval makes up much of the loss. Each band is the value from 10,000
  replicates in ikosmidis/corzed ± 4 of their Monte Carlo SEs and 7 of this study's.
formula: Y_i \sim N(\beta, \tau^2 + v_i)

model:
  name: meta_analysis
  beta: {Intercept: 0.5}
  tau2: [0, 0.03, 0.07, 0.1]
  variances: [0.159998, 0.032823, 0.037601, 0.120441, 0.095349, 0.013503, 0.544360, 0.137046,
              0.010414, 0.029895]
n: 10
replicates: 10000
estimands: {Intercept: Intercept}
estimators: {mle: mle, reml: reml, dersimonian_laird: dersimonian_laird}
estimator: {inference: [wald, hartung_knapp]}

claims:
  - {claim: "τ² = 0: ML covers 0.9575", measure: wald_coverage,
     where: {estimator: mle, model.tau2: 0}, between: [0.9353, 0.9797]}
  - {claim: "τ² = 0.03: ML covers 0.8843", measure: wald_coverage,
     where: {estimator: mle, model.tau2: 0.03}, between: [0.8491, 0.9195]}
  - {claim: "τ² = 0.07: ML covers 0.8752", measure: wald_coverage,
     where: {estimator: mle, model.tau2: 0.07}, between: [0.8388, 0.9116]}
  - {claim: "τ² = 0.1: ML covers 0.8776", measure: wald_coverage,
     where: {estimator: mle, model.tau2: 0.1}, between: [0.8415, 0.9137]}
  - {claim: "τ² = 0: REML covers 0.9630", measure: wald_coverage,
     where: {estimator: reml, model.tau2: 0}, between: [0.9422, 0.9838]}
  - {claim: "τ² = 0.03: REML covers 0.9054", measure: wald_coverage,
     where: {estimator: reml, model.tau2: 0.03}, between: [0.8732, 0.9376]}
  - {claim: "τ² = 0.07: REML covers 0.8986", measure: wald_coverage,
     where: {estimator: reml, model.tau2: 0.07}, between: [0.8654, 0.9318]}
  - {claim: "τ² = 0.1: REML covers 0.9008", measure: wald_coverage,
     where: {estimator: reml, model.tau2: 0.1}, between: [0.8679, 0.9337]}
  - {claim: "τ² = 0: DerSimonian-Laird covers 0.9642", measure: wald_coverage,
     where: {estimator: dersimonian_laird, model.tau2: 0}, between: [0.9438, 0.9846]}
  - {claim: "τ² = 0.03: DerSimonian-Laird covers 0.9061", measure: wald_coverage,
     where: {estimator: dersimonian_laird, model.tau2: 0.03}, between: [0.8740, 0.9382]}
  - {claim: "τ² = 0.07: DerSimonian-Laird covers 0.8990", measure: wald_coverage,
     where: {estimator: dersimonian_laird, model.tau2: 0.07}, between: [0.8659, 0.9321]}
  - {claim: "τ² = 0.1: DerSimonian-Laird covers 0.9002", measure: wald_coverage,
     where: {estimator: dersimonian_laird, model.tau2: 0.1}, between: [0.8672, 0.9332]}
  # What the source doesn't have
  - claim: Where the studies differ much, Hartung and Knapp's interval covers more often
    measure: [wald_coverage, hartung_knapp_coverage]
    where: {model.tau2: 0.1}
    rises_with: quantity

figures:
  coverage:
    title: Coverage of the mean effect
    caption: Bands are 99% Monte Carlo intervals, and the dashed line is the nominal level.
    measure: [wald_coverage, hartung_knapp_coverage]
    x: model.tau2
    guide: 0.95
    xlabel: variance between studies, τ²
    ylabel: coverage
    labels: {wald_coverage: z, hartung_knapp_coverage: Hartung-Knapp, mle: ML, reml: REML,
             dersimonian_laird: DerSimonian-Laird}
