title: The Dickey-Fuller table
statement: >
  Regress the steps of a Gaussian random walk on a constant, time and the lagged level. The last
  coefficient is 0, but its t statistic is far from Student's law at any T. The claims are the
  quantiles of the Dickey-Fuller table with a constant and a trend, as R's tseries has them, each
  ± 4 times 0.015 for the table's own error and 7 of our Monte Carlo SEs.
formula: \Delta y_t = \alpha + \beta t + \gamma y_{t-1} + \varepsilon_t, \quad \gamma = 0

model: unit_root.py:random_walk
estimands: {gamma: 0}
estimator: unit_root.py:dickey_fuller
measures: [unit_root.py:t_quantiles]
n: [25, 100]
replicates: 20000

claims:
  - claim: "T = 25: the 1% quantile is −4.38"
    measure: t_1
    where: {n: 25}
    between: [-4.706, -4.054]
  - claim: "T = 25: the 5% quantile is −3.60"
    measure: t_5
    where: {n: 25}
    between: [-3.751, -3.449]
  - claim: "T = 25: the 10% quantile is −3.24"
    measure: t_10
    where: {n: 25}
    between: [-3.370, -3.110]
  - claim: "T = 100: the 1% quantile is −4.04"
    measure: t_1
    where: {n: 100}
    between: [-4.240, -3.840]
  - claim: "T = 100: the 5% quantile is −3.45"
    measure: t_5
    where: {n: 100}
    between: [-3.601, -3.299]
  - claim: "T = 100: the 10% quantile is −3.15"
    measure: t_10
    where: {n: 100}
    between: [-3.280, -3.020]
  - claim: The usual t test at 5% rejects the true unit root in over 40% of samples
    measure: rejection_rate
    above: 0.4

tables:
  quantiles: {title: Quantiles of the t statistic, rows: [n], measures: [t_1, t_5, t_10]}

figures:
  quantiles:
    title: Lower quantiles of the t statistic
    caption: The dashed line is the 5% quantile of the standard normal law.
    measure: [t_1, t_5, t_10]
    labels: {t_1: 1%, t_5: 5%, t_10: 10%}
    guide: -1.645
    xlabel: T
    ylabel: quantile
