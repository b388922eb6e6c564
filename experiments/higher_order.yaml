title: Each correction gains an order of n
statement: >
  In a continuous full exponential family the MLE's bias and the error in the likelihood ratio's
  level fall like 1/n, and after correction like 1/n². The one-sided error falls like 1/√n for the
  signed root r, and like 1/n√n for r*. Other models and discrete data have no such promise.
formula: r^{*} = r + \frac{1}{r} \log \frac{u}{r}

model: log_rate.py:LogRate
estimators: {}
n: [5, 10, 20, 40, 80]
probes: exact_errors

claims:
  - {claim: The MLE's bias falls like 1/n, quantity: bias_order,
     where: {method: mle, n: largest}, between: [0.9, 1.1]}
  - {claim: After Cox and Snell's or Firth's correction it falls like 1/n², quantity: bias_order,
     where: {method: [cox_snell, firth], n: largest}, between: [1.9, 2.1]}
  - {claim: The error in the likelihood ratio's level falls like 1/n, quantity: level_order,
     where: {method: profile, n: largest}, between: [0.9, 1.1]}
  - {claim: After Bartlett's correction it falls like 1/n², quantity: level_order,
     where: {method: bartlett, n: largest}, between: [1.9, 2.1]}
  - {claim: "The one-sided error of r falls like 1/√n, with Bartlett's correction too",
     quantity: one_sided_order, where: {method: [profile, bartlett], n: largest}, between: [0.4, 0.6]}
  - {claim: That of r* falls like 1/n√n, quantity: one_sided_order,
     where: {method: rstar, n: largest}, between: [1.4, 1.6]}
  - {claim: "Even at the smallest n, r* intervals cover within 0.002 of their level",
     quantity: level_error, where: {method: rstar, n: smallest}, below: 0.002}

figures:
  errors:
    title: Exact errors along n
    caption: The sizes of the errors, from the gamma law of the data's sum. Nothing is simulated.
    plots:
      - {quantity: bias, colour: method, xscale: log, yscale: log, ylabel: bias,
         labels: {mle: MLE, cox_snell: Cox-Snell, firth: Firth}}
      - {quantity: [level_error, one_sided_error], colour: method, panels: quantity,
         xscale: log, yscale: log, ylabel: error,
         labels: {wald: Wald, profile: r, bartlett: Bartlett, rstar: r*,
                  level_error: Both sides together, one_sided_error: Each side}}
