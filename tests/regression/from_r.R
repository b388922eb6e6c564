# Makes ward.csv, and from_r.json with R's fits of it.
#   Rscript from_r.R
suppressMessages({
  library(MASS); library(betareg); library(pscl); library(survival); library(sandwich)
})
set.seed(20)
n <- 150
d <- data.frame(
  g = sample(c("b", "a", "c"), n, TRUE), x = round(rnorm(n), 3), z = round(runif(n, 1, 4), 3),
  m = sample(3:9, n, TRUE), w = sample(1:3, n, TRUE)
)
eta <- with(d, 0.5 * x + 0.4 * (g == "b") - 0.3 * (g == "c"))
d$normal <- round(eta + rnorm(n) * sqrt(d$z), 4)
d$binary <- rbinom(n, 1, plogis(eta))
d$successes <- rbinom(n, d$m, plogis(eta))
d$count <- rnegbin(n, d$z * exp(eta), 2)
d$zeros <- rpois(n, exp(1 + eta)) * rbinom(n, 1, 0.7)
d$amount <- signif(rgamma(n, 3, 3 / exp(eta)), 5)
d$share <- signif(rbeta(n, plogis(eta) * 4 * d$z, plogis(-eta) * 4 * d$z), 5)
d$grade <- findInterval(eta + rlogis(n), c(-1, 0.2, 1.3)) + 1
time <- signif((rexp(n) / exp(eta))^(1 / 1.4), 5)
limit <- signif(runif(n, 0.3, 2.5), 5)
d$time <- pmin(time, limit)
d$seen <- as.integer(time <= limit)
write.csv(d, "ward.csv", row.names = FALSE, quote = FALSE)

terms <- c("Intercept", "g[T.b]", "g[T.c]", "x")
tight <- list(epsilon = 1e-14, maxit = 200)
entry <- function(keys, names, estimate, se, fit, ...) {
  list(
    keys = keys, names = names, estimate = unname(estimate), se = unname(se),
    loglik = as.numeric(logLik(fit)), ...
  )
}
sds <- function(covariance) sqrt(diag(covariance))
# glm, glm.nb and betareg take their standard errors from the expected information.
expected <- function(...) list(..., information = "expected")

# Likelihood-ratio limits and both tests, by refitting with the term as an offset.
with_kinds <- function(keys, fit, names = terms) {
  x <- model.matrix(fit)
  held <- function(j, values) {
    shift <- drop(x[, j, drop = FALSE] %*% values) + if (is.null(fit$offset)) 0 else fit$offset
    glm(fit$y ~ 0 + x[, -j], family(fit), weights = fit$prior.weights, offset = shift,
        control = tight)
  }
  fall <- function(j, values) deviance(held(j, values)) - deviance(fit)
  score <- function(j) {
    null <- held(j, 0 * j)
    slope <- crossprod(x, null$weights * null$residuals)
    drop(crossprod(slope, solve(crossprod(x, x * null$weights), slope)))
  }
  se <- sds(vcov(fit))
  end <- function(j, side) {
    within <- sort(coef(fit)[j] + side * c(0, 4) * se[j])
    uniroot(function(value) fall(j, value) - qchisq(0.95, 1), within, tol = 1e-12)$root
  }
  each <- seq_along(se)
  tail <- function(statistics, df = 1) pchisq(statistics, df, lower.tail = FALSE)
  wald <- drop(coef(fit)[2:3] %*% solve(vcov(fit)[2:3, 2:3], coef(fit)[2:3]))
  entry(
    keys, names, coef(fit), se, fit, sandwich_se = unname(sds(sandwich(fit))),
    profile_low = sapply(each, end, -1), profile_high = sapply(each, end, 1),
    profile_p_value = tail(sapply(each, fall, 0)), score_p_value = tail(sapply(each, score)),
    joint = list(wald = tail(wald, 2), profile = tail(fall(2:3, c(0, 0)), 2),
                 score = tail(score(2:3), 2))
  )
}

fits <- list()
fit <- lm(normal ~ g * x + log(z), d)
sigma <- sqrt(mean(resid(fit)^2))
fits$normal <- entry(
  list(formula = "normal ~ g * x + log(z)"), c(terms, "log(z)", "g[T.b]:x", "g[T.c]:x", "sigma"),
  c(coef(fit), sigma), c(sds(vcov(fit)) * sigma / sigma(fit), sigma / sqrt(2 * n)), fit
)
fits$logit <- with_kinds(
  list(formula = "binary ~ g + x", family = "bernoulli"),
  glm(binary ~ g + x, binomial, d, control = tight)
)
fits$poisson <- with_kinds(
  list(formula = "count ~ g + x + offset(log(z))", family = "poisson"),
  glm(count ~ g + x + offset(log(z)), poisson, d, control = tight)
)
fits$binomial <- with_kinds(
  list(formula = "successes ~ g + x", family = "binomial", trials = "m"),
  glm(cbind(successes, m - successes) ~ g + x, binomial, d, control = tight)
)
fit <- glm(binary ~ g + x, binomial, d, weights = w, control = tight)
fits$weighted <- entry(
  list(formula = "binary ~ g + x", family = "bernoulli", weights = "w"), terms, coef(fit),
  sds(vcov(fit)), fit, sandwich_se = unname(sds(sandwich(fit)))
)
for (link in c("probit", "cloglog")) {
  fit <- glm(binary ~ g + x, binomial(link), d, control = tight)
  keys <- expected(formula = "binary ~ g + x", family = "bernoulli", link = link)
  fits[[link]] <- entry(keys, terms, coef(fit), sds(vcov(fit)), fit)
}
fit <- glm.nb(count ~ g + x + offset(log(z)), d, control = glm.control(1e-13, 200))
fits$negative_binomial <- entry(
  expected(formula = "count ~ g + x + offset(log(z))", family = "negative_binomial"),
  c(terms, "size"), c(coef(fit), fit$theta), c(sds(vcov(fit)), NA), fit
)
# glm estimates the dispersion by moments, so MASS gives that of maximum likelihood.
fit <- glm(amount ~ g + x, Gamma("log"), d, control = tight)
shape <- gamma.shape(fit, it.lim = 100, eps.max = 1e-12)
fits$gamma <- entry(
  expected(formula = "amount ~ g + x", family = "gamma"), c(terms, "dispersion"),
  c(coef(fit), 1 / shape$alpha),
  c(sds(vcov(fit, dispersion = 1 / shape$alpha)), shape$SE / shape$alpha^2), fit
)
fits$gamma$loglik <- sum(dgamma(d$amount, shape$alpha, shape$alpha / fitted(fit), log = TRUE))
fit <- betareg(share ~ g + x, d, fstol = 1e-12)
fits$beta <- entry(
  expected(formula = "share ~ g + x", family = "beta"), c(terms, "precision"), coef(fit),
  sds(vcov(fit)), fit
)
fit <- betareg(share ~ g + x | z, d, fstol = 1e-12)
fits$beta_precision <- entry(
  expected(formula = "share ~ g + x", family = "beta", formulas = list(precision = "~ z")),
  c(terms, "precision_Intercept", "precision_z"), coef(fit), sds(vcov(fit)), fit
)
fit <- zeroinfl(zeros ~ g + x | 1, d, reltol = 1e-16)
extra <- plogis(coef(fit)[5])
fits$zero_inflated <- entry(
  list(formula = "zeros ~ g + x", family = "zero_inflated_poisson"), c(terms, "extra"),
  c(coef(fit)[1:4], extra), sds(vcov(fit)) * c(1, 1, 1, 1, extra * (1 - extra)), fit
)
fit <- zeroinfl(zeros ~ g + x | z, d, reltol = 1e-16)
fits$zero_inflated_extra <- entry(
  list(formula = "zeros ~ g + x", family = "zero_inflated_poisson", formulas = list(extra = "~ z")),
  c(terms, "extra_Intercept", "extra_z"), coef(fit), sds(vcov(fit)), fit
)
for (link in c("logit", "probit", "cloglog")) {
  method <- if (link == "logit") "logistic" else link
  fit <- polr(factor(grade) ~ g + x, d, method = method, Hess = TRUE, control = list(reltol = 1e-16))
  fits[[paste0("ordinal_", link)]] <- entry(
    list(formula = "grade ~ g + x", family = "ordinal", link = link),
    c(terms[-1], "cut0", "cut1", "cut2"), c(coef(fit), fit$zeta), sds(vcov(fit)), fit
  )
}
# survreg models log time, with the log of its scale last.
survival <- function(family, dist = family) {
  fit <- survreg(Surv(time, seen) ~ g + x, d, dist = dist, rel.tolerance = 1e-13)
  b <- coef(fit); s <- fit$scale
  keys <- list(formula = "time ~ g + x", family = family, event = "seen")
  if (family == "exponential") return(entry(keys, terms, -b, sds(vcov(fit)), fit))
  is_weibull <- family == "weibull"
  slopes <- if (is_weibull) -cbind(rbind(diag(4), 0), c(-b, 1)) / s else diag(c(1, 1, 1, 1, s))
  entry(
    keys, c(terms, if (is_weibull) "shape" else "sigma"), if (is_weibull) c(-b, 1) / s else c(b, s),
    sds(slopes %*% vcov(fit) %*% t(slopes)), fit
  )
}
for (family in c("exponential", "weibull", "lognormal")) fits[[family]] <- survival(family)
fits$censored_normal <- survival("normal", "gaussian")

lines <- sapply(fits, jsonlite::toJSON, auto_unbox = TRUE, digits = I(11), na = "null")
writeLines(c("{", paste0('"', names(fits), '": ', lines, c(rep(",", length(fits) - 1), "")), "}"),
           "from_r.json")
