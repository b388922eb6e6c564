# Sourced by the scripts that time SimDesign.
suppressMessages(library(SimDesign))

# Prints the CPU seconds of one more replicate. Without `count`, the long run takes about a second,
# and the better of two counts.
one_more_replicate <- function(n, generate, analyse, summarise = NULL, count = NULL) {
  if (is.null(summarise)) {
    summarise <- function(condition, results, fixed_objects) c(mean = mean(as.matrix(results)))
  }
  seconds <- function(replications) {
    sum(system.time(runSimulation(
      createDesign(n = n), replications, generate, analyse, summarise, verbose = FALSE, save = FALSE
    ))[1:2])
  }
  invisible(seconds(5))  # loads what the functions need
  repeats <- if (is.null(count)) 2 else 1
  if (is.null(count)) count <- max(30, round(20 / seconds(20)))
  few <- max(5, count %/% 10)
  rounds <- replicate(repeats, c(short = seconds(few), long = seconds(few + count)))
  cat((min(rounds["long", ]) - min(rounds["short", ])) / count, "\n")
}
