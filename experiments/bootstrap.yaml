title: Bootstrap intervals for a skewed mean
statement: >
  For the mean of Exp(1), each interval should miss on either side 2.5% of the time. All of them lie
  too often below the truth, and BCa mends that soonest. The claims are the shares in the study
  zrimseku/Bootstrap-CI-analysis, of 10,000 replicates, each ± 4 of its Monte Carlo SEs and 7 of ours.

model: {name: exponential, rate: 1}
estimands: {mean: 1}
estimator:
  name: sample_mean.py:SampleMean
  inference: [wald, basic, percentile, bca]
  resamples: 1000
n: [8, 32, 128]
replicates: 2000

claims:
  - {claim: "n = 8: 1.44% of basic intervals lie above", measure: basic_miss_above,
     where: {n: 8}, below: 0.0378}
  - {claim: "n = 8: 16.78% of basic intervals lie below", measure: basic_miss_below,
     where: {n: 8}, between: [0.0944, 0.2412]}
  - {claim: "n = 8: 1.93% of percentile intervals lie above", measure: percentile_miss_above,
     where: {n: 8}, below: 0.0463}
  - {claim: "n = 8: 13.74% of percentile intervals lie below", measure: percentile_miss_below,
     where: {n: 8}, between: [0.0697, 0.2051]}
  - {claim: "n = 8: 2.77% of BCa intervals lie above", measure: bca_miss_above,
     where: {n: 8}, below: 0.06}
  - {claim: "n = 8: 11.12% of BCa intervals lie below", measure: bca_miss_below,
     where: {n: 8}, between: [0.0494, 0.173]}
  - {claim: "n = 8: 0.56% of Student's intervals lie above", measure: wald_miss_above,
     where: {n: 8}, below: 0.0203}
  - {claim: "n = 8: 11.11% of Student's intervals lie below", measure: wald_miss_below,
     where: {n: 8}, between: [0.0493, 0.1729]}
  - {claim: "n = 32: 0.95% of basic intervals lie above", measure: basic_miss_above,
     where: {n: 32}, below: 0.0286}
  - {claim: "n = 32: 8.87% of basic intervals lie below", measure: basic_miss_below,
     where: {n: 32}, between: [0.0328, 0.1446]}
  - {claim: "n = 32: 1.90% of percentile intervals lie above", measure: percentile_miss_above,
     where: {n: 32}, below: 0.0458}
  - {claim: "n = 32: 6.62% of percentile intervals lie below", measure: percentile_miss_below,
     where: {n: 32}, between: [0.0173, 0.1151]}
  - {claim: "n = 32: 3.10% of BCa intervals lie above", measure: bca_miss_above,
     where: {n: 32}, below: 0.0651}
  - {claim: "n = 32: 4.71% of BCa intervals lie below", measure: bca_miss_below,
     where: {n: 32}, between: [0.0055, 0.0887]}
  - {claim: "n = 32: 1.08% of Student's intervals lie above", measure: wald_miss_above,
     where: {n: 32}, below: 0.0311}
  - {claim: "n = 32: 6.82% of Student's intervals lie below", measure: wald_miss_below,
     where: {n: 32}, between: [0.0187, 0.1177]}
  - {claim: "n = 128: 1.15% of basic intervals lie above", measure: basic_miss_above,
     where: {n: 128}, below: 0.0325}
  - {claim: "n = 128: 5.33% of basic intervals lie below", measure: basic_miss_below,
     where: {n: 128}, between: [0.0092, 0.0974]}
  - {claim: "n = 128: 1.75% of percentile intervals lie above", measure: percentile_miss_above,
     where: {n: 128}, below: 0.0433}
  - {claim: "n = 128: 4.17% of percentile intervals lie below", measure: percentile_miss_below,
     where: {n: 128}, between: [0.0024, 0.081]}
  - {claim: "n = 128: 2.71% of BCa intervals lie above", measure: bca_miss_above,
     where: {n: 128}, below: 0.059}
  - {claim: "n = 128: 3.04% of BCa intervals lie below", measure: bca_miss_below,
     where: {n: 128}, below: 0.0641}
  - {claim: "n = 128: 1.28% of Student's intervals lie above", measure: wald_miss_above,
     where: {n: 128}, below: 0.0349}
  - {claim: "n = 128: 4.52% of Student's intervals lie below", measure: wald_miss_below,
     where: {n: 128}, between: [0.0044, 0.086]}

figures:
  misses:
    title: Intervals that lie wholly below the mean
    caption: Bands are 99% Monte Carlo intervals, and the dashed line is the nominal share.
    measure: [wald_miss_below, basic_miss_below, percentile_miss_below, bca_miss_below]
    x: n
    guide: 0.025
    ylabel: share of intervals
    labels: {wald_miss_below: Student's t, basic_miss_below: basic, percentile_miss_below: percentile,
             bca_miss_below: BCa}
