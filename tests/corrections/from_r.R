# Makes data.csv and from_r.csv. brglm2 needs an older R than the others, so this runs twice:
#   Rscript from_r.R          with logistf and betareg; it starts the files afresh
#   Rscript from_r.R brglm2
options(digits = 15)
is_first <- length(commandArgs(trailingOnly = TRUE)) == 0

if (is_first) {
  set.seed(17)
  n <- 30
  d <- data.frame(x = round(rnorm(n), 2), z = rep(0:1, n / 2), rare = rep(c(1, 0), c(4, n - 4)))
  d$yes <- rbinom(n, 1, plogis(0.8 * d$x - 0.5 * d$z))
  d$separated <- pmax(d$yes, d$rare)
  d$count <- rpois(n, exp(0.5 + 0.4 * d$x))
  d$amount <- round(rgamma(n, 3, 3 / exp(1 + 0.5 * d$x)), 3)
  d$share <- round(rbeta(n, 8 * plogis(0.6 * d$x), 8 * plogis(-0.6 * d$x)), 3)
  write.csv(d, "data.csv", row.names = FALSE)
  cat("case,column,place,value\n", file = "from_r.csv")
}
d <- read.csv("data.csv")

keep <- function(case, ...) {
  columns <- list(...)
  for (name in names(columns)) {
    values <- columns[[name]]
    lines <- sprintf("%s,%s,%d,%.10g\n", case, name, seq_along(values) - 1, values)
    cat(lines, file = "from_r.csv", append = TRUE, sep = "")
  }
}

if (is_first) {
  for (case in c("yes", "separated")) {
    tight <- list(xconv = 1e-10, lconv = 1e-10, maxit = 1000)
    fit <- logistf::logistf(
      reformulate(c("x", "rare"), case), d,
      control = do.call(logistf::logistf.control, c(tight, gconv = 1e-10)),
      plcontrol = do.call(logistf::logistpl.control, tight)
    )
    keep(
      paste("logistf", case),
      estimate = coef(fit), profile_low = fit$ci.lower, profile_high = fit$ci.upper,
      profile_p_value = fit$prob
    )
  }
  for (type in c("BC", "BR")) {
    fit <- betareg::betareg(share ~ x + z, d, type = type, fstol = 1e-12)
    keep(paste("betareg", type), estimate = coef(fit), se = sqrt(diag(vcov(fit))))
  }
  fit <- glm(yes ~ x + z, binomial("probit"), d, epsilon = 1e-14)
  less <- function(terms) glm(terms, binomial("probit"), d, epsilon = 1e-14)
  rao <- sapply(c(yes ~ 0 + x + z, yes ~ z, yes ~ x, yes ~ 1), function(terms) {
    anova(less(terms), fit, test = "Rao")[2, "Pr(>Chi)"]
  })
  keep("glm probit", se = sqrt(diag(vcov(fit))), score_p_value = rao)
} else {
  fits <- list(
    probit = list(yes ~ x + z, binomial("probit")),
    cloglog = list(yes ~ x + z, binomial("cloglog")),
    separated = list(separated ~ x + rare, binomial("probit")),
    poisson = list(count ~ x + z, poisson()),
    gamma = list(amount ~ x + z, Gamma("log"))
  )
  for (case in names(fits)) {
    for (type in c("AS_mean", "AS_median", if (case != "separated") "correction")) {
      fit <- glm(
        fits[[case]][[1]], fits[[case]][[2]], d,
        method = brglm2::brglmFit, type = type, epsilon = 1e-11, maxit = 1000
      )
      stopifnot(fit$converged)
      estimate <- c(coef(fit), if (case == "gamma") fit$dispersion)
      keep(paste("brglm2", case, type), estimate = estimate, se = sqrt(diag(vcov(fit))))
    }
  }
}
