# Makes from_r.json: simulated data in unequal, unsorted clusters, with lme4's fits to them.
# Rscript from_r.R [SMALL_DATA_SETS] [FILE]
suppressMessages(library(lme4))
given <- commandArgs(TRUE)
count <- if (length(given)) as.integer(given[1]) else 1020
set.seed(1)

design <- function(sizes) {
  g <- sample(rep(seq_along(sizes), sizes))
  data.frame(
    g = paste0("ward ", g), trt = g %% 2, x = round(rnorm(length(g)), 2),
    m = sample(1:9, length(g), TRUE)
  )
}
effects <- function(d, sd) rnorm(nrow(d), 0, sd)[factor(d$g)]

fitted <- function(formula, d, family, nodes, ...) {
  control <- glmerControl(..., check.conv.singular = "ignore")
  fit <- suppressWarnings(glmer(formula, d, family, control, nAGQ = nodes))
  # With several nodes, lme4 leaves out the saturated model's log-likelihood.
  saturated <- if (nodes == 1) 0 else with(fit@resp, -family$aic(y, n, y, weights, 0) / 2)
  list(
    estimate = unname(c(fixef(fit), getME(fit, "theta"))),
    loglik = as.numeric(logLik(fit)) + saturated, fit = fit
  )
}

large <- design(c(1, 1, 2, 3, 4, 5, 7, 8, 9, 11, 14, 17, 23, 35))
eta <- with(large, -0.4 + 0.6 * trt + 0.5 * x) + effects(large, 0.9)
large$yes <- rbinom(nrow(large), 1, plogis(eta))
large$hits <- rbinom(nrow(large), large$m, plogis(eta))
large$count <- rpois(nrow(large), large$m * exp(eta))
models <- list(
  bernoulli = list(yes ~ trt + x + (1 | g), binomial),
  binomial = list(cbind(hits, m - hits) ~ trt + x + (1 | g), binomial),
  poisson = list(count ~ trt + x + offset(log(m)) + (1 | g), poisson)
)
fits <- lapply(models, function(model) {
  lapply(c(`1` = 1, `15` = 15), function(nodes) {
    own <- fitted(
      model[[1]], large, model[[2]], nodes,
      optimizer = "bobyqa", tolPwrss = 1e-13, optCtrl = list(rhoend = 1e-9)
    )
    list(
      estimate = own$estimate, loglik = own$loglik,
      se = unname(sqrt(diag(solve(own$fit@optinfo$derivs$Hessian / 2))))[c(2:4, 1)],
      profile = if (nodes == 1) unname(confint(own$fit, quiet = TRUE, devtol = 1e-6))[c(2:4, 1), ]
    )
  })
})

small <- design(c(1, 1, 2, 3, 4, 5, 6, 8, 12, 24))
many <- lapply(seq_len(count), function(j) {
  family <- c("bernoulli", "poisson")[j %% 2 + 1]
  nodes <- c(1, 15)[j %/% 2 %% 2 + 1]
  eta <- with(small, 0.4 * trt + 0.5 * x) + effects(small, c(0, 0.4, 1.2)[j %% 3 + 1])
  small$y <- if (j %% 2) rpois(nrow(small), exp(eta)) else rbinom(nrow(small), 1, plogis(eta))
  own <- tryCatch(
    fitted(y ~ trt + x + (1 | g), small, models[[family]][[2]], nodes, tolPwrss = 1e-12),
    error = function(e) NULL
  )
  if (!is.null(own)) list(family = family, nodes = nodes, y = small$y, loglik = own$loglik)
})

writeLines(
  jsonlite::toJSON(
    list(
      lme4 = as.character(packageVersion("lme4")), large = as.list(large), fits = fits,
      small = as.list(small), many = Filter(Negate(is.null), many)
    ),
    digits = I(12), auto_unbox = TRUE, null = "null"
  ),
  if (length(given) > 1) given[2] else "from_r.json"
)
