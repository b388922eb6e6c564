# Makes wards.csv and studies.csv, and from_r.json with what R's packages find in them.
# Run it in this folder: Rscript from_r.R
suppressMessages({library(lmerTest); library(pbkrtest); library(metafor); library(jsonlite)})
set.seed(20270101)

sizes <- c(1, 1, 2, 3, 4, 5, 7, 8, 9, 12, 14, 17, 23, 6)
ward <- rep(seq_along(sizes), sizes)
wards <- data.frame(
  ward = sprintf("w %d", sample(99, length(sizes)))[ward],
  arm = c("a", "b", "c")[ward %% 3 + 1],
  time = round(sequence(sizes) / 3 + runif(length(ward)), 2),
  x = round(rnorm(length(ward)), 2),
  count = sample(3, length(ward), TRUE)
)
effect <- function(sd) rnorm(length(sizes), sd = sd)[ward]
noise <- function() rnorm(length(ward))
wards$y <- with(wards, round(2 + (arm == "b") + effect(1.5) + (0.3 + effect(0.6)) * time + effect(0.8) * x + noise(), 3))
wards$flat <- round(residuals(lm(noise() ~ wards$ward)) + effect(0.05) + 0.2 * wards$x, 3)
wards$tied <- with(wards, round(effect(1) * (1 + time / 2) + residuals(lm(noise() ~ ward * time)), 3))
wards <- wards[sample(nrow(wards)), ]
write.csv(wards, "wards.csv", row.names = FALSE)

tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-12), check.conv.singular = "ignore")
named <- function(names) gsub("arm(.)", "arm[T.\\1]", gsub("[()]", "", names))

mixed <- function(formula, reml, profiles = TRUE) {
  fit <- eval(bquote(lmer(.(as.formula(formula)), wards, REML = .(reml), control = tight)))
  parts <- as.data.frame(VarCorr(fit))
  labels <- with(parts, ifelse(is.na(var1), "sigma", ifelse(is.na(var2), paste0("sd_", var1), paste0("cor_", var1, "_", var2))))
  table <- coef(summary(fit))
  terms <- named(rownames(table))
  by_term <- function(values) as.list(setNames(values, terms))
  arms <- diag(length(terms))[grep("^arm", terms), ]
  found <- list(
    formula = formula, estimator = if (reml) "reml" else "mle", singular = isSingular(fit), loglik = c(logLik(fit)),
    estimate = as.list(setNames(c(table[, 1], parts$sdcor), c(terms, named(labels)))),
    se = by_term(table[, 2]), satterthwaite_df = by_term(table[, "df"]),
    satterthwaite_p_value = c(by_term(table[, 5]), arms = contest(fit, arms)[["Pr(>F)"]])
  )
  if (reml) {
    adjusted <- coef(summary(fit, ddf = "Kenward-Roger"))
    found$kenward_roger_se <- by_term(adjusted[, 2])
    found$kenward_roger_df <- by_term(adjusted[, "df"])
    found$kenward_roger_p_value <- c(by_term(adjusted[, 5]), arms = KRmodcomp(fit, arms)$stats$p.value)
  } else {
    found$profile_p_value <- list(arms = anova(update(fit, . ~ . - arm), fit)[2, "Pr(>Chisq)"])
  }
  if (profiles) {
    ends <- confint(profile(fit, alphamax = 0.04, delta = 0.3, signames = FALSE))
    labels <- sub("^cor_(.*)\\.(.*)$", "cor_\\2_\\1", sub("\\|.*", "", named(rownames(ends))))
    found$profile_low <- as.list(setNames(ends[, 1], labels))
    found$profile_high <- as.list(setNames(ends[, 2], labels))
  }
  found
}
formulas <- c(
  "y ~ arm + time + (1 | ward)", "y ~ arm + time + x + (1 + time | ward)", "y ~ arm + time + (1 + time || ward)",
  "flat ~ arm + x + (1 | ward)", "y ~ arm + offset(time) + (0 + x | ward)",
  "tied ~ arm + time + (1 + time | ward)", "y ~ arm + time + x + (1 + time + x | ward)"
)
models <- unlist(lapply(seq_along(formulas), function(j) list(mixed(formulas[j], TRUE, FALSE), mixed(formulas[j], FALSE, j %in% c(1, 4)))), FALSE)

studies <- data.frame(v = signif(rlnorm(13, -2.5, 1.2), 3), dose = round(runif(13, 1, 9), 1), kind = rep(c("p", "q"), length.out = 13))
studies$y <- with(studies, round(0.1 * dose + rnorm(13, sd = sqrt(0.15 + v)), 3))
studies$alike <- with(studies, round(0.3 + rnorm(13, sd = sqrt(v) / 2), 3))
write.csv(studies, "studies.csv", row.names = FALSE)

methods <- c(mle = "ML", reml = "REML", dersimonian_laird = "DL", paule_mandel = "PM", common_effect = "EE")
meta <- function(formula, estimator) {
  by <- function(test) suppressWarnings(rma(as.formula(formula), v, data = studies, method = methods[[estimator]], test = test, control = list(threshold = 1e-13, tol = 1e-13, maxiter = 5000)))
  z <- by("z"); t <- by("knha")
  terms <- sub("kindq", "kind[T.q]", sub("intrcpt", "Intercept", rownames(z$beta)))
  by_term <- function(values, ...) c(as.list(setNames(c(values), terms)), Filter(Negate(is.null), list(...)))
  random <- function(value) if (estimator != "common_effect") value
  joint <- function(value) if (length(terms) > 1) value
  found <- list(
    formula = formula, estimator = estimator,
    estimate = by_term(z$beta, tau2 = random(z$tau2)), se = by_term(z$se, tau2 = random(z$se.tau2)),
    wald_low = by_term(z$ci.lb), wald_p_value = by_term(z$pval, moderators = joint(z$QMp)),
    hartung_knapp_se = by_term(t$se), hartung_knapp_high = by_term(t$ci.ub),
    hartung_knapp_p_value = by_term(t$pval, moderators = joint(t$QMp))
  )
  if (estimator != "reml") found$loglik <- c(logLik(z))
  if (estimator %in% c("mle", "reml")) {
    ends <- confint(z, type = "PL", control = list(tol = 1e-12))$random
    found$profile_low <- list(tau2 = ends[1, 2])
    found$profile_high <- list(tau2 = ends[1, 3])
  }
  found
}
metas <- unlist(lapply(c("y ~ 1", "y ~ dose + kind", "alike ~ 1"), function(f) lapply(names(methods), meta, formula = f)), FALSE)

versions <- sapply(c("lme4", "lmerTest", "pbkrtest", "metafor"), function(p) format(packageVersion(p)))
write_json(list(versions = as.list(versions), mixed = models, meta = metas), "from_r.json", auto_unbox = TRUE, digits = I(10), pretty = TRUE, na = "null")
