# What a function returns, as lists and vectors with nothing but names and dimensions.
# methods/from_r.py says what they mean.

plain <- function(x) {
  if (is.object(x)) return(plain_object(x))
  if (is.vector(x, "double")) return(x)  # it has no attribute but names
  if (is.list(x)) {
    for (i in seq_along(x)) {
      part <- x[[i]]
      if (!is.vector(part, "double")) x[i] <- list(plain(part))
    }
  } else if (is.null(x)) {
    return(NULL)
  } else if (!(is.numeric(x) || is.logical(x) || is.character(x))) {
    return(paste("a", typeof(x)))
  }
  own <- attributes(x)
  if (length(own) > !is.null(own$names)) {
    attributes(x) <- own[names(own) %in% c("names", "dim", "dimnames")]
  }
  x
}

plain_object <- function(x) {
  if (inherits(x, "try-error")) stop(attr(x, "condition"))
  if (inherits(x, "error")) stop(x)
  if (inherits(x, "htest")) return(of_test(x))
  if (is.data.frame(x)) {
    rows <- if (.row_names_info(x) > 0L) row.names(x)
    return(plain(lapply(x, stats::setNames, rows)))
  }
  if (is.factor(x)) return(as.character(x))
  if (is.atomic(x) && !isS4(x)) return(plain(unclass(x)))
  estimate <- tryCatch(coefficients_of(x), error = function(error) NULL)
  if (is.numeric(estimate) && length(estimate)) of_fit(x, estimate)
  else if (is.list(x)) plain(unclass(x))
  else paste("an object of class", class(x)[1L])
}

of_test <- function(test) {
  list(
    .kind = "test",
    p_value = as.double(test$p.value),
    estimate = as.double(test$estimate),
    se = as.double(test$stderr),
    df = as.double(test$parameter),
    interval = as.double(test$conf.int),
    level = as.double(attr(test$conf.int, "conf.level"))
  )
}

coefficients_of <- function(fit) {
  if (inherits(fit, c("merMod", "lme"))) nlme::fixef(fit)
  else if (inherits(fit, "glmmTMB")) nlme::fixef(fit)$cond
  else if (isS4(fit)) stats4::coef(fit)
  else stats::coef(fit)
}

of_fit <- function(fit, estimate) {
  if (is.matrix(estimate)) {
    stop("the result's coef() is a table. Return the fitted model, or a list.", call. = FALSE)
  }
  maybe <- function(work) tryCatch(work, error = function(error) NULL)
  is_basic <- class(fit)[1L] %in% c("lm", "glm")
  if (is_basic) summarised <- summary(fit) else quietly(summarised <- maybe(summary(fit)))
  covariance <- maybe(
    if (is_basic) stats::vcov(summarised)  # or it is summarised twice
    else if (inherits(fit, "glmmTMB")) stats::vcov(fit)$cond
    else as.matrix(if (isS4(fit)) stats4::vcov(fit) else stats::vcov(fit))
  )
  terms <- names(estimate)
  table <- maybe(if (inherits(fit, "gam")) summarised$p.table else stats::coef(summarised))
  labels <- rownames(covariance)
  places <- if (is.null(labels) || is.null(terms)) seq_along(estimate) else match(terms, labels)
  list(
    .kind = "fit",
    terms = terms,
    estimate = as.double(estimate),
    covariance = if (!is.null(covariance)) as.double(covariance[places, places]),
    df = degrees_of_freedom(fit, table, terms),
    converged = convergence_of(fit)
  )
}

# Those of the tests in the fit's own summary, and none if they are z's.
degrees_of_freedom <- function(fit, table, terms) {
  own <- match(c("df", "DF"), colnames(table), 0L)
  if (any(own > 0L)) as.double(table[match(terms, rownames(table)), max(own)])
  else if ("Pr(>|t|)" %in% colnames(table)) as.double(stats::df.residual(fit))
  else if (inherits(fit, "gls")) as.double(fit$dims$N - fit$dims$p)
}

convergence_of <- function(fit) {
  if (inherits(fit, "merMod")) return(fit@optinfo$conv$opt == 0)
  if (!is.list(fit)) return(NULL)
  flag <- if (inherits(fit, "nls")) fit$convInfo$isConv else fit[["converged"]]
  if (is.logical(flag)) all(flag)
  else if (is.numeric(fit[["convergence"]])) all(fit[["convergence"]] == 0)
}
