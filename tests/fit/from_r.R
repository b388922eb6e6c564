# Makes up clinic.csv, and writes R's fits of it to from_r.json. Run it in this folder.
library(survival)
library(sandwich)
set.seed(20)
n <- 90
d <- data.frame(
  arm = sample(c("control", "high", "low"), n, TRUE), site = sample(c("n", "s", "w"), n, TRUE),
  age = round(rnorm(n, 60, 9)), dose = round(rexp(n), 2), w = round(runif(n, 0.5, 3), 1),
  years = round(runif(n, 1, 4), 1), tries = sample(2:9, n, TRUE)
)
eta <- 0.5 * (d$arm == "high") + 0.03 * (d$age - 60) - 0.3 * d$dose
d$score <- round(10 + 3 * eta + rnorm(n) * (1 + d$dose), 2)
d$months <- ceiling(8 * rexp(n) / exp(eta))
d$died <- rbinom(n, 1, 0.75)
d$visits <- rpois(n, d$years * exp(eta))
d$hits <- rbinom(n, d$tries, plogis(eta))
d$age[c(7, 40)] <- NA
d$arm[11] <- NA
write.csv(d, "clinic.csv", row.names = FALSE)
d <- na.omit(d)

named <- function(x) as.list(setNames(x, sub("(arm|site)([a-z]+)", "\\1[T.\\2]", gsub("[()]", "", names(x)))))
arms <- c("armhigh", "armlow")
kind <- function(b, v, df = Inf) {
  se <- sqrt(diag(v))
  dimnames(v) <- list(names(b), names(b))
  f <- drop(b[arms] %*% solve(v[arms, arms], b[arms])) / 2
  list(
    low = named(b - qt(0.975, df) * se), high = named(b + qt(0.975, df) * se),
    p_value = c(named(2 * pt(-abs(b / se), df)), arms = pf(f, 2, df, lower.tail = FALSE))
  )
}
case <- function(keys, fit, kinds) list(
  keys = keys, estimate = named(coef(fit)), se = named(sqrt(diag(vcov(fit)))),
  loglik = as.numeric(logLik(fit)), kinds = kinds
)

least_squares <- function(formula, weights = NULL) {
  d$weight <- if (is.null(weights)) 1 else d[[weights]]
  fit <- lm(as.formula(formula), d, weights = weight)
  covariances <- c(list(wald = vcov(fit)), lapply(c(hc0 = "HC0", hc1 = "HC1", hc2 = "HC2", hc3 = "HC3"), vcovHC, x = fit))
  kinds <- lapply(covariances, kind, b = coef(fit), df = fit$df.residual)
  case(c(list(estimator = "ols", formula = formula), weights = weights), fit, kinds)
}

cox <- function(right, weights = NULL, strata = NULL) {
  d$weight <- if (is.null(weights)) 1 else d[[weights]]
  d$stratum <- if (is.null(strata)) 1 else d[[strata]]
  tight <- coxph.control(eps = 1e-11, toler.chol = 1e-13, iter.max = 100)
  whole <- as.formula(paste("Surv(months, died) ~", right, "+ strata(stratum)"))
  fit <- coxph(whole, d, weights = weight, robust = FALSE, control = tight, x = TRUE)
  b <- coef(fit)
  x <- fit$x
  shift <- model.offset(model.frame(whole, d))
  if (is.null(shift)) shift <- 0
  statistics <- function(terms, value) {
    held <- colnames(x) %in% terms
    known <- shift + rowSums(x[, held, drop = FALSE]) * value
    rest <- coxph(Surv(months, died) ~ x[, !held] + offset(known) + strata(stratum), d, weights = weight, robust = FALSE, control = tight)
    start <- replace(replace(b, held, value), !held, coef(rest))
    there <- coxph(whole, d, weights = weight, robust = FALSE, init = start, iter.max = 0)
    c(profile = 2 * (fit$loglik[2] - rest$loglik[2]), score = there$score)
  }
  inverted <- function(which) {
    end <- function(term, side) {
      far <- b[term] + side * 4 * sqrt(vcov(fit)[term, term])
      uniroot(function(v) statistics(term, v)[which] - qchisq(0.95, 1), sort(c(b[term], far)), tol = 1e-11)$root
    }
    p <- function(terms) unname(pchisq(statistics(terms, 0)[which], length(terms), lower.tail = FALSE))
    list(
      low = named(sapply(names(b), end, -1)), high = named(sapply(names(b), end, 1)),
      p_value = c(named(sapply(names(b), p)), arms = p(arms))
    )
  }
  robust <- coxph(whole, d, weights = weight, robust = TRUE, control = tight)
  kinds <- list(wald = kind(b, vcov(fit)), sandwich = kind(b, vcov(robust)), profile = inverted("profile"), score = inverted("score"))
  keys <- list(estimator = "cox", formula = paste("months ~", right), event = "died")
  case(c(keys, weights = weights, strata = strata), fit, kinds)
}

general <- function(keys, formula, family, weight = 1) {
  d$weight <- weight
  fit <- glm(formula, family, d, weights = weight, control = list(epsilon = 1e-14))
  case(keys, fit, list(wald = kind(coef(fit), vcov(fit))))
}

fits <- list(
  ols = least_squares("score ~ arm * dose + age"),
  ols_weighted = least_squares("score ~ arm + age + offset(years)", "w"),
  cox = cox("arm + age + dose"),
  cox_strata = cox("arm + age + offset(log(years))", strata = "site"),
  cox_weighted = cox("arm + dose + age", "w", "site"),
  logistic = general(list(family = "bernoulli", formula = "died ~ arm + site + age"), died ~ arm + site + age, binomial),
  poisson = general(
    list(family = "poisson", formula = "visits ~ arm + age + offset(log(years))", weights = "w"),
    visits ~ arm + age + offset(log(years)), poisson, d$w
  ),
  binomial = general(
    list(family = "binomial", formula = "hits ~ arm * dose + age", trials = "tries"),
    cbind(hits, tries - hits) ~ arm * dose + age, binomial
  )
)
lines <- sapply(names(fits), function(name) sprintf('"%s": %s', name, jsonlite::toJSON(fits[[name]], auto_unbox = TRUE, digits = I(10))))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "from_r.json")
