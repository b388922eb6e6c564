# Makes clinics.csv, and from_r.json with the cluster-robust covariances of R's fits of it.
#   Rscript from_r.R
suppressMessages({library(sandwich); library(survival)})
set.seed(7)
sizes <- c(1, 2, 3, 5, 8, 8, 13, 21, 30)
clinic <- sample(rep(paste0("c", seq_along(sizes)), sizes))
level <- setNames(rnorm(length(sizes)), unique(clinic))[clinic]
d <- data.frame(clinic, trt = as.integer(substring(clinic, 2)) %% 2, x = round(rnorm(sum(sizes)), 3))
eta <- 0.3 * d$trt + 0.5 * d$x + 0.6 * level
d$y <- round(eta + rnorm(nrow(d)), 3)
d$count <- rpois(nrow(d), exp(eta))
d$time <- ceiling(20 * rexp(nrow(d), exp(eta)))
d$seen <- rbinom(nrow(d), 1, 0.8)
write.csv(d, "clinics.csv", row.names = FALSE, quote = FALSE)

G <- length(sizes)
jackknife <- function(fit) {
  shifts <- sapply(unique(clinic), function(g) coef(update(fit, data = d[clinic != g, ])) - coef(fit))
  (G - 1) / G * tcrossprod(shifts)
}
by_sandwich <- function(fit, cr1) list(
  names = sub("(Intercept)", "Intercept", names(coef(fit)), fixed = TRUE), estimate = coef(fit),
  cr0 = vcovCL(fit, clinic, type = "HC0", cadjust = FALSE), cr1 = vcovCL(fit, clinic, type = cr1),
  cr3 = jackknife(fit)
)
cox <- coxph(Surv(time, seen) ~ trt + x, d, cluster = clinic, eps = 1e-11)
fits <- list(
  ols = by_sandwich(lm(y ~ trt + x, d), "HC1"),
  poisson = by_sandwich(glm(count ~ trt + x, poisson, d, epsilon = 1e-14), "HC0"),
  cox = list(
    names = names(coef(cox)), estimate = coef(cox),
    cr0 = vcov(cox), cr1 = vcov(cox) * G / (G - 1), cr3 = jackknife(cox)
  )
)
jsonlite::write_json(fits, "from_r.json", digits = 12)
