# Estimators for r_functions.py. Run as a program, it prints SimDesign's seconds for one of them:
#   Rscript r_functions.R FUNCTION N REPLICATES…
average <- function(data) c(estimate = mean(data$y), se = sd(data$y) / sqrt(length(data$y)))

t_test <- function(data) {
  test <- t.test(data$y)
  c(estimate = test$estimate[[1]], se = test$stderr, p_value = test$p.value)
}

regression <- function(data) {
  row <- coef(summary(lm(y ~ x, data)))["x", ]
  c(estimate = row[[1]], se = row[[2]], p_value = row[[4]])
}

if (sys.nframe() == 0) {
  suppressMessages(library(SimDesign))
  arguments <- commandArgs(trailingOnly = TRUE)
  fit <- match.fun(arguments[1])
  generate <- function(condition, fixed_objects) {
    list2DF(list(y = rnorm(condition$n), x = rnorm(condition$n)))
  }
  analyse <- function(condition, dat, fixed_objects) fit(dat)
  summarise <- function(condition, results, fixed_objects) c(bias = mean(results$estimate))
  design <- createDesign(n = as.integer(arguments[2]))
  for (replicates in as.integer(c(20, arguments[-(1:2)]))) {
    spent <- system.time(
      runSimulation(design, replicates, generate, analyse, summarise, verbose = FALSE, save = FALSE)
    )
    if (replicates > 20) cat(sum(spent[1:2]), "\n")
  }
  data <- replicate(100, generate(design), simplify = FALSE)
  cat(sum(system.time(for (i in seq_len(replicates)) fit(data[[i %% 100 + 1]]))[1:2]), "\n")
}
