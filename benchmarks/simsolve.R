# The size of each arm at which the two-sample t test has 80% power, by SimDesign's SimSolve at its
# defaults. Prints the solution, its 95% limits, the replicates and the CPU seconds of the search.
#   Rscript simsolve.R SEED
suppressMessages(library(SimDesign))
set.seed(as.integer(commandArgs(trailingOnly = TRUE)))

generate <- function(condition, fixed_objects) {
  list(y = rnorm(condition$n), z = rnorm(condition$n, 0.5))
}
analyse <- function(condition, dat, fixed_objects) t.test(dat$y, dat$z, var.equal = TRUE)$p.value
summarise <- function(condition, results, fixed_objects) EDR(results, alpha = 0.05)

time <- system.time(solved <- SimSolve(
  createDesign(n = NA), interval = c(10, 400), b = 0.8, generate = generate, analyse = analyse,
  summarise = summarise, save = FALSE, verbose = FALSE
))
found <- summary(solved)
cat(found$root, found$predCIs_root, found$total.replications, sum(time[1:2]), "\n")
