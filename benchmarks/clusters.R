# The studies of clusters.py in SimDesign, with lmerTest and metafor.
#   Rscript clusters.R STUDY
# Prints the CPU seconds of one more replicate.
source("timers.R")
suppressMessages({library(lmerTest); library(metafor)})
g <- rep(1:20, each = 10)
grouped <- function(slope_sd) function() {
  x <- rnorm(200)
  data.frame(y = rnorm(20, sd = 0.5)[g] + (0.3 + rnorm(20, sd = slope_sd)[g]) * x + rnorm(200), x, g)
}
tested <- function(formula) function(data) c(coef(summary(suppressMessages(lmer(formula, data)))))
v <- rep(c(0.02, 0.05, 0.1, 0.2, 0.4), 2)
study <- list(
  satterthwaite = list(grouped(0), tested(y ~ x + (1 | g))),
  slope = list(grouped(0.3), tested(y ~ x + (1 + x | g))),
  meta_analysis = list(
    function() rnorm(10, sd = sqrt(0.1 + v)),
    function(y) unlist(rma(y, v)[c("beta", "se", "pval", "ci.lb", "ci.ub", "tau2")])
  )
)[[commandArgs(trailingOnly = TRUE)[1]]]

Generate <- function(condition, fixed_objects) study[[1]]()
Analyse <- function(condition, dat, fixed_objects) unname(study[[2]](dat))
one_more_replicate(20, Generate, Analyse)
