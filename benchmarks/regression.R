# The studies of regression.py in SimDesign, each with the usual R function.
#   Rscript regression.R STUDY
# Prints the CPU seconds of one more replicate.
source("timers.R")
binary <- function(eta) rbinom(length(eta), 1, plogis(eta))
wald <- function(fit) c(coef(fit)[1:5], sqrt(diag(vcov(fit)))[1:5])
study <- list(
  logistic = list(binary, function(y, x) wald(glm(y ~ x, binomial))),
  profile = list(binary, function(y, x) {
    fit <- glm(y ~ x, binomial)
    c(wald(fit), suppressMessages(confint(fit)))
  }),
  weibull = list(
    function(eta) (rexp(length(eta)) / exp(eta))^(1 / 1.5),
    function(y, x) wald(survival::survreg(survival::Surv(pmin(y, 1), y <= 1) ~ x))
  ),
  negative_binomial = list(
    function(eta) rnbinom(length(eta), 2, mu = exp(eta)),
    function(y, x) wald(MASS::glm.nb(y ~ x))
  ),
  beta = list(
    function(eta) rbeta(length(eta), 10 * plogis(eta), 10 * plogis(-eta)),
    function(y, x) wald(betareg::betareg(y ~ x))
  ),
  ordinal = list(
    function(eta) factor(findInterval(eta + rlogis(length(eta)), c(-1, 1))),
    function(y, x) wald(MASS::polr(y ~ x, Hess = TRUE))
  )
)[[commandArgs(trailingOnly = TRUE)[1]]]

Generate <- function(condition, fixed_objects) {
  x <- matrix(rnorm(5 * condition$n), ncol = 5)
  list(y = study[[1]](0.3 * rowSums(x)), x = x)
}
Analyse <- function(condition, dat, fixed_objects) unname(study[[2]](dat$y, dat$x))
one_more_replicate(200, Generate, Analyse)
