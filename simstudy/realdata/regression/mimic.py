"""A study of data like a regression's own: the same covariates, and the estimates as true."""

from math import log, sqrt
from typing import Any

import numpy as np

from simstudy.arrays import Array
from simstudy.design.fixed import design_file
from simstudy.estimators.least_squares import LeastSquares
from simstudy.formulas.parsing import INTERCEPT, parse
from simstudy.formulas.reading import MAIN
from simstudy.generators.streams import stream
from simstudy.models.composed.families import FAMILIES
from simstudy.phrases import counted
from simstudy.realdata.examination import Examination
from simstudy.realdata.regression.case import Case
from simstudy.realdata.regression.survival import baseline_hazard, censoring_times, risk_scores
from simstudy.realdata.sequel import NO_ESTIMATE, Obstacle, Sequel
from simstudy.records import Status

LIMIT = "censored at"  # a column of the design
MOST_ROWS = 10**6  # that weights may stand for


def sequel_of(case: Case, found: Examination) -> Sequel:
    fitting, reader = case.cell.surveyed, case.cell.surveyed.reader
    estimates = dict(zip(found.names, found.estimate.tolist(), strict=True))
    values = {name: estimates.get(name, np.nan) for name in fitting.names()} | dict(fitting.known)
    for name in reader.effects.correlations if reader.effects else ():
        values[name] = float(np.nan_to_num(values[name]))  # there is none beside an SD of 0
    if found.status > Status.BOUNDARY or not np.isfinite(list(values.values())).all():
        raise Obstacle(NO_ESTIMATE)
    formulas = reader.formulas.values()
    roles = {role: own for role, own in reader.roles.items() if role != "event"}
    names = [name for formula in formulas for name in formula.covariates]
    names += [own for own in roles.values() if isinstance(own, str)]
    design = {name: case.variables.columns[name] for name in names}
    drawn = next(
        name for name in (*reader.response.value.columns, "y", "simulated y") if name not in design
    )
    right = reader.formulas[MAIN].text.partition("~")[2].strip()
    drawn = drawn if drawn.isidentifier() else f"`{drawn}`"
    model: dict[str, Any] = {"formula": f"{drawn} ~ {right}"}
    model |= {"trials": roles.pop("trials")} if "trials" in roles else {}
    said = [
        f"Data sets are drawn from the fit to {case.variables.table.source}, at the data's own n "
        "and covariates. This takes the model as right, and the estimates as its true values. A "
        "larger n repeats the covariates."
    ]
    copies = _copies(case, roles, said)
    limits = _limits(case, copies, said)
    if isinstance(found.solution, LeastSquares):
        model |= _normal_errors(found.solution, values, roles.get("weights"))
        said.append("The errors are normal, so this can't show what other errors would do.")
    elif found.solution:
        if INTERCEPT not in (term.name for term in parse(model["formula"]).terms):
            model["formula"] += " + 1"
        scores, centre = risk_scores(found.solution)
        model |= {"family": "exponential", "beta": values | {INTERCEPT: -centre}}
        if limits is not None:
            limits = baseline_hazard(
                case.prepared, scores, np.repeat(np.arange(len(scores)), copies), limits
            )
        said.append(
            "Time runs on the scale of the fitted cumulative baseline hazard, which changes no Cox "
            "fit. The simulated times have no ties."
        )
    elif "variance" in roles:
        tau2, known = values.pop("tau2"), case.wishes.values["known"]
        model |= {"variances": roles.pop("variance"), "tau2": tau2, "beta": values, "known": known}
    else:
        model |= _own_family(case, values)
    if reader.group:
        said.append(f"n counts the groups of {reader.group}, and each draws new random effects.")
    elif "cluster" in roles:
        said.append("The rows are independent, so this can't show what dependence would do.")
    design = {name: np.repeat(column, copies) for name, column in design.items()}
    if limits is not None:
        design, model["censoring"] = design | {LIMIT: limits}, {"at": LIMIT}
    elif case.wishes.values["censoring"]:
        model["censoring"] = case.wishes.values["censoring"]
    if found.status is Status.BOUNDARY:
        said.append("The estimate is on an edge, and says little about true values inside.")

    overrides = {f"model.{key}": value for key, value in model.items()}
    overrides |= {
        f"estimator.{role}": own for role, own in roles.items() if role in case.wishes.roles
    }
    if "estimator.inference" not in case.wishes.request.overrides:
        if found.solution or found.mixed:
            overrides["estimator.inference"] = found.fit.kinds
        elif hasattr(case.cell.estimator, "profile"):
            overrides["estimator.profile"] = "profile" in found.fit.kinds
    n = len(np.unique(design[reader.group])) if reader.group else int(copies.sum())
    file = design_file(design, case.variables.declared) if design else None
    return Sequel(" ".join(said), n, file, overrides)


def _copies(case: Case, roles: dict[str, Any], said: list[str]) -> Array:
    """How many rows each stands for. Weights that are such counts leave the `roles`."""
    weights = vars(case.prepared).get("weights")
    if weights is None or case.cell.surveyed.own_scale == "identity":
        return np.ones(case.cell.n, int)
    if (weights % 1).any() or case.has_sampling_weights:
        said.append("Each row is drawn once, and weighted in the fit as yours was.")
        return np.ones(case.cell.n, int)
    if weights.sum() > MOST_ROWS:
        raise Obstacle(f"the weights stand for {weights.sum():,.0f} rows, over {MOST_ROWS:,}")
    said.append(f"The weights are taken as counts, of {counted(int(weights.sum()), 'row')} in all.")
    del roles["weights"]
    return np.asarray(weights[0], int)


def _limits(case: Case, copies: Array, said: list[str]) -> Array | None:
    """Where each row is censored, unless none is or the user has given the law."""
    arrays = {k: np.repeat(a[0], copies) for k, a in vars(case.prepared).items() if " " not in k}
    if case.wishes.values["censoring"]:
        if not case.cell.surveyed.family:
            raise Obstacle("model.censoring needs a family, whose times it cuts off")
        return None
    if "event" not in arrays or arrays["event"].all():
        return None
    said.append(
        "A censored row keeps its limit. Each of the others gets one beyond its time, from the "
        "Kaplan–Meier estimate of the censoring, which is taken as independent of the covariates."
    )
    rng = stream("censoring", case.cell.seed)
    return censoring_times(arrays["y"], arrays["event"] != 0, arrays.get("strata"), rng)


def _normal_errors(solution: LeastSquares, beta: dict[str, float], weights: Any) -> dict[str, Any]:
    if not (variance := float(solution.dispersion[0])) > 0:
        raise Obstacle("the fit leaves no residual variance")
    if weights is None:
        return {"beta": beta, "params": {"sigma": sqrt(variance)}}
    formulas = {"sigma": f"~ offset(-log(`{weights}`) / 2)"}
    return {"beta": beta | {"sigma_Intercept": log(variance) / 2}, "formulas": formulas}


def _own_family(case: Case, values: dict[str, float]) -> dict[str, Any]:
    fitting, wishes = case.cell.surveyed, case.wishes
    terms = {name for own in fitting.reader.coefficients.values() for name in own}
    names = (name for name, kind in FAMILIES.items() if kind is type(fitting.family))
    return {
        "family": next(names, None),  # a user's own is left to `Case.study`
        "link": wishes.values["link"],
        "formulas": {key: own.text for key, own in fitting.reader.formulas.items() if key != MAIN},
        "beta": {name: value for name, value in values.items() if name in terms},
        "params": {k: v for k, v in (wishes.parameters | values).items() if k not in terms},
        "known": list(fitting.known),
    }
