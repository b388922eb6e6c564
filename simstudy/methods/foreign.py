"""The results of statsmodels, lifelines and SciPy, known by their attributes and never imported."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from simstudy.estimators.result import Result
from simstudy.methods.base import Question
from simstudy.methods.naming import Naming
from simstudy.numerics.wald import alpha_of, wald_statistic

Results = Mapping[str | None, Result]

_GAVE_UP = re.compile("failed to converge|Maximum number of iterations")
_HEADINGS = {
    **{name: (name,) for name in ("estimate", "se", "df", "low", "high")},
    "p_value": ("p_value", "pvalue", "PR(>F)", "Pr(>F)", "Pr > F"),
}


@dataclass(frozen=True)
class Context:
    question: Question
    naming: Naming
    warnings: Callable[[], Sequence[str]]  # of this fit, so far

    def for_one(self, label: str) -> "Context":
        """For a result that stands under a label."""
        order = [label] if self.naming.knows(label) else []
        return replace(self, naming=replace(self.naming, order=order))


def foreign_results(returned: Any, context: Context) -> Results | None:
    """None if it is no result of these libraries."""
    kind = type(returned)
    if kind in (dict, tuple, list, np.ndarray):
        return None
    if hasattr(kind, "iloc"):
        return _table(returned) if returned.ndim == 2 else None
    for attribute, reader in _READERS:
        # The class is asked first, as a property may be slow or may raise.
        if hasattr(kind, attribute) or hasattr(returned, attribute):
            try:
                return reader(returned, context)
            except (AttributeError, KeyError) as error:
                raise TypeError(f"it is unlike others of its library: {error}") from None
    if getattr(returned, "_fields", None) == ("low", "high"):
        return {None: Result(interval=returned)}
    return None


def _converged(fitted: Any, context: Context) -> bool:
    """By the result's own flag. Some have none, and only warn."""
    flag = (getattr(fitted, "mle_retvals", None) or {}).get("converged")
    flag = getattr(fitted, "converged", None) if flag is None else flag
    return not any(map(_GAVE_UP.search, context.warnings())) if flag is None else bool(flag)


def _statsmodels(fitted: Any, context: Context) -> Results:
    question, params = context.question, fitted.params
    names = _term_names(fitted, params)
    # The wrapper makes a pandas object of every attribute, which can take longer than the fit.
    plain = getattr(fitted, "_results", fitted)
    estimate, se, p_value = (
        np.ravel(values, order="F") for values in (params, plain.bse, plain.pvalues)
    )
    limits: Any = [None] * len(names)
    if hasattr(plain, "conf_int"):
        limits = np.reshape(plain.conf_int(alpha_of(question.level)), (-1, 2))
    df = None
    if getattr(plain, "use_t", False):
        df = getattr(plain, "df_resid_inference", None) or plain.df_resid
    nulls = {
        label: question.null_values.get(n) for n, label in context.naming.matches(names).items()
    }
    converged = _converged(fitted, context)
    results: dict[str | None, Result] = {
        # Its own p-value is for a null value of 0.
        name: Result(estimate[j], se[j], df, limits[j], None if nulls.get(name) else p_value[j])
        for j, name in enumerate(names)
    }
    if hasattr(plain, "cov_re"):  # MixedLM keeps its variances as ratios to the residual one
        for j in range(len(plain.fe_params), len(names)):
            results[names[j]] = Result(estimate[j] * plain.scale)
    for label, terms in question.hypotheses.items():
        if set(terms) <= set(names):
            rows = np.eye(len(names))[[names.index(term) for term in terms]]
            null = np.array([question.null_values.get(term, 0) for term in terms])
            results[label] = Result(p_value=plain.wald_test((rows, null), scalar=True).pvalue)
    return {label: replace(result, converged=converged) for label, result in results.items()}


def _term_names(fitted: Any, params: Any) -> list[str]:
    if hasattr(params, "columns"):  # an equation in each
        return [f"{column}:{term}" for column in params.columns for term in params.index]
    if hasattr(params, "index"):
        return list(map(str, params.index))
    names = list(fitted.model.data.param_names)
    return names + [f"params{j}" for j in range(len(names), np.size(params))]


def _lifelines(fitted: Any, context: Context) -> Results:
    """Its intervals and tests are z's, so they follow from these at any level."""
    table, converged = fitted.summary, _converged(fitted, context)
    terms = [key[-1] if isinstance(key, tuple) else key for key in table.index]
    results: dict[str | None, Result] = {}
    for key, term, estimate, se in zip(
        table.index, terms, table["coef"], table["se(coef)"], strict=True
    ):
        label = term if terms.count(term) == 1 else ":".join(key)
        results[label] = Result(estimate, se, converged=converged)
    labels = list(results)
    for label, tested in context.question.hypotheses.items():
        if set(tested) <= set(labels):
            at = [labels.index(term) for term in tested]
            null = [context.question.null_values.get(term, 0) for term in tested]
            error = table["coef"].to_numpy()[at] - null
            covariance = np.asarray(fitted.variance_matrix_)[np.ix_(at, at)]
            if getattr(fitted, "robust", False) or getattr(fitted, "cluster_col", None):
                raise ValueError("lifelines keeps no robust covariance for a joint test")
            statistic = wald_statistic(error[None], covariance[None])[0]
            results[label] = Result(p_value=chdtrc(len(at), statistic), converged=converged)
    return results


def _penalised(fitted: Any, context: Context) -> Results:
    """What `fit_regularized` gives has no standard errors."""
    names = _term_names(fitted, fitted.params)
    estimates = zip(names, np.ravel(fitted.params), strict=True)
    converged = _converged(fitted, context)
    return {name: Result(estimate, converged=converged) for name, estimate in estimates}


def _table(table: Any) -> Results | None:
    """A row for each term: an analysis of variance, or columns named as a result's fields."""
    columns = {
        field: table[name].to_numpy(float)
        for field, names in _HEADINGS.items()
        for name in names
        if name in table.columns
    }
    if not columns.keys() & {"estimate", "p_value"}:
        return None
    if ("low" in columns) != ("high" in columns):
        raise ValueError("its intervals need both low and high")
    if "estimate" not in columns:  # then `df` is the hypothesis's
        columns.pop("df", None)
    rows = [{field: own[j] for field, own in columns.items()} for j in range(len(table))]
    results = [
        Result(interval=(row.pop("low"), row.pop("high")) if "low" in row else None, **row)
        for row in rows
    ]
    if list(table.index) == [0] or ("ss_diff" in table and len(table) == 2):
        return {None: results[-1]}  # the second compares two models
    labels = list(map(str, table.index))
    if len(set(labels)) < len(labels):
        raise ValueError("a label occurs twice")
    return {label: own for label, own in zip(labels, results, strict=True) if label != "Residual"}


def _line(fitted: Any, context: Context) -> Results:
    """`scipy.stats.linregress` keeps its degrees of freedom to itself, but t and r tell them."""
    with np.errstate(all="ignore"):
        df = np.round(
            np.divide(fitted.slope, fitted.stderr * fitted.rvalue) ** 2 * (1 - fitted.rvalue**2)
        )
    name = next(iter(context.naming.matches(["slope"])), "slope")
    p_value = None if context.question.null_values.get(name) else fitted.pvalue
    return {
        "slope": Result(fitted.slope, fitted.stderr, df, p_value=p_value),
        "intercept": Result(fitted.intercept, fitted.intercept_stderr, df),
    }


def _test(test: Any, context: Context) -> Results:
    """A test also gives its interval, if it has one and there is an estimand for it."""
    result, level = Result(p_value=test.pvalue), context.question.level
    if len(context.naming.order) != 1:
        return {None: result}
    if hasattr(test, "proportion_ci"):
        result.estimate, result.interval = test.statistic, test.proportion_ci(level)
    elif hasattr(test, "confidence_interval"):
        low, high = result.interval = test.confidence_interval(level)
        if hasattr(test, "correlation"):
            result.estimate = test.correlation
        elif hasattr(test, "df") and np.isfinite(high - low).all():  # t's is symmetric
            result.estimate = (low + high) / 2
    elif hasattr(test, "sd") and np.size(test.effect) == 1:  # statsmodels' t_test
        result.estimate, result.se = test.effect, test.sd
        result.interval = np.ravel(test.conf_int(alpha=alpha_of(level)))
    return {None: result}


def _ratio(found: Any, context: Context) -> Results:
    """SciPy's `odds_ratio` and `relative_risk`."""
    estimate = found.relative_risk if hasattr(found, "relative_risk") else found.statistic
    return {None: Result(estimate, interval=found.confidence_interval(context.question.level))}


def _optimum(found: Any, context: Context) -> Results:
    values = found.params if hasattr(found, "params") else found.x
    parts = values._asdict() if hasattr(values, "_asdict") else {None: values}
    return {label: Result(value, converged=bool(found.success)) for label, value in parts.items()}


_READERS: Sequence[tuple[str, Callable[[Any, Context], Results]]] = (
    ("bse", _statsmodels),
    ("intercept_stderr", _line),
    ("pvalue", _test),
    ("p_value", lambda test, _: {None: Result(p_value=test.p_value)}),
    ("print_summary", _lifelines),
    (
        "bootstrap_distribution",
        lambda done, _: {None: Result(se=done.standard_error, interval=done.confidence_interval)},
    ),
    ("success", _optimum),
    ("confidence_interval", _ratio),
    ("fittedvalues", _penalised),
    ("col_names", lambda tests, _: _table(tests.table) or {}),  # of `wald_test_terms`
)
