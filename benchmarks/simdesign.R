# The same studies in SimDesign, with hand-written estimators.
#   Rscript simdesign.R MODEL N REPLICATES DATA.csv FITS.csv
# Prints the CPU seconds of one more replicate, and fits the rows of DATA.csv for comparison.
source("timers.R")
arguments <- commandArgs(trailingOnly = TRUE)
weight <- 0.3

fit_mixture <- function(y) {
  centred <- y - mean(y)
  gap <- sqrt(max(mean(centred^2) - 1, 0.1) / (weight * (1 - weight)))
  best <- list(loglik = -Inf)
  for (d in c(gap, -gap)) {
    mu <- mean(y) + d * c(weight - 1, weight)
    repeat {
      first <- 1 / (1 + exp(log((1 - weight) / weight) + (mu[2] - mu[1]) * (y - sum(mu) / 2)))
      old <- mu
      mu <- c(sum(first * y) / sum(first), sum((1 - first) * y) / sum(1 - first))
      if (max(abs(mu - old)) < 1e-8) break
    }
    loglik <- sum(log(weight * dnorm(y, mu[1]) + (1 - weight) * dnorm(y, mu[2])))
    if (loglik > best$loglik) best <- list(loglik = loglik, mu = mu, first = first)
  }
  gaps <- cbind(y - best$mu[1], best$mu[2] - y)
  information <- diag(c(sum(best$first), sum(1 - best$first))) -
    crossprod(gaps * best$first * (1 - best$first), gaps)
  c(estimate = best$mu, se = sqrt(diag(solve(information))))
}

study <- list(
  mixture = list(
    truth = c(0, 2.5),
    draw = function(n) rnorm(n) + 2.5 * (runif(n) >= weight),
    fit = fit_mixture
  ),
  poisson = list(
    truth = 3,
    draw = function(n) rpois(n, 3),
    fit = function(y) c(estimate = mean(y), se = sqrt(mean(y) / length(y)))
  )
)[[arguments[1]]]

Generate <- function(condition, fixed_objects) study$draw(condition$n)
Analyse <- function(condition, dat, fixed_objects) study$fit(dat)
Summarise <- function(condition, results, fixed_objects) {
  columns <- seq_along(study$truth)
  estimate <- as.matrix(results)[, columns, drop = FALSE]
  se <- as.matrix(results)[, -columns, drop = FALSE]
  c(
    bias = bias(estimate, study$truth),
    rmse = RMSE(estimate, study$truth),
    coverage = colMeans(abs(sweep(estimate, 2, study$truth)) <= qnorm(0.975) * se)
  )
}

one_more_replicate(as.integer(arguments[2]), Generate, Analyse, Summarise, as.integer(arguments[3]))
fits <- t(apply(read.csv(arguments[4], header = FALSE), 1, study$fit))
write.table(fits, arguments[5], sep = ",", row.names = FALSE, col.names = FALSE)
