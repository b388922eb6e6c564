# Seconds for one replicate of a loop over coxph.fit, as in coefficients.py, and for the fit alone.
library(survival)
set.seed(1)
n <- 500
count <- 1500
draw <- function(...) {
  x <- matrix(rnorm(n))
  time <- rexp(n) / exp(0.3 * x[, 1])
  list(x = x, y = Surv(pmin(time, 1), time < 1))
}
control <- coxph.control()
fit <- function(d) coxph.fit(d$x, d$y, NULL, NULL, NULL, control, NULL, "efron", NULL, resid = FALSE)
least <- function(loop) min(replicate(3, sum(system.time(loop())[1:2]))) / count
sets <- lapply(1:count, draw)
cat(least(function() for (i in 1:count) fit(draw())), least(function() for (d in sets) fit(d)))
