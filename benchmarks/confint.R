# Prints the CPU seconds of one more replicate of profile intervals for a logistic regression.
source("timers.R")
beta <- c(-1, 0.5, 0.4, 0.4, -0.3, 0.2)

Generate <- function(condition, fixed_objects) {
  x <- matrix(rnorm(5 * condition$n), ncol = 5)
  data.frame(y = rbinom(condition$n, 1, plogis(beta[1] + x %*% beta[-1])), x)
}
Analyse <- function(condition, dat, fixed_objects) {
  limits <- suppressMessages(confint(glm(y ~ ., binomial, dat)))
  limits[, 1] <= beta & beta <= limits[, 2]
}
Summarise <- function(condition, results, fixed_objects) colMeans(results)
one_more_replicate(200, Generate, Analyse, Summarise)
