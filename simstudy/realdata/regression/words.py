"""What a regression took from the data, and what its coefficients mean, for the screen."""

from collections.abc import Iterator

import numpy as np

from simstudy.analysis.wording import short
from simstudy.estimators.least_squares import LeastSquares
from simstudy.formulas.parsing import INTERCEPT
from simstudy.formulas.reading import MAIN
from simstudy.models.composed.families import FAMILIES, Family, Studies
from simstudy.phrases import counted, key_text, listed
from simstudy.realdata.examination import Examination
from simstudy.realdata.regression.case import Case
from simstudy.realdata.words import WARNING
from simstudy.report.terminal import Line, wrapped

SCALES = {
    "logit": "log odds ratios",
    "log": "logs of ratios of means",
    "hazard": "log hazard ratios",
    "log time": "logs of ratios of times",
}


def case_lines(case: Case) -> Iterator[Line]:
    cell, fitting, arrays = case.cell, case.cell.surveyed, vars(case.prepared)
    reader, family = fitting.reader, fitting.family
    size = counted(cell.n, "observation")
    if "cluster" in arrays:
        sizes = np.unique(arrays["cluster"], return_counts=True)[1]
        each = " to ".join(f"{own:,}" for own in dict.fromkeys([sizes.min(), sizes.max()]))
        size += f" in {counted(len(sizes), 'group' if reader.group else 'cluster')} of {each}"
    if "event" in arrays:
        size += f", {int((arrays['event'] == 0).sum()):,} censored"
    roles = "; ".join(f"{k} = {key_text(own)}" for k, own in reader.roles.items() if k != own)
    yield from wrapped(f"Data: {case.variables.table.source}, {size}{roles and f' ({roles})'}.")
    for note in (*case.variables.notes, *_doubts(case)):
        yield from wrapped(note, "", WARNING)
    formulas = [f"{key} {own.text}".strip() for key, own in reader.formulas.items()]
    law = next((k for k, kind in FAMILIES.items() if kind is type(family)), type(family).__name__)
    link = f", {family.link or family.links[0]} link" if isinstance(family, Family) else ""
    law, link = ("meta-analysis", "") if isinstance(family, Studies) else (law, link)
    model = f"{'; '.join(formulas)}{f' ({law}{link})' if family else ''}."
    yield from wrapped(" ".join(["Model:", model, *_meanings(case)]))
    yield from wrapped(f"Estimator: {cell.keys['estimator']}. {cell.estimator.description()}")
    if "weights" in arrays:
        yield from wrapped(_weighting(case))
    if fitting.known:
        held = ", ".join(f"{name} = {key_text(value)}" for name, value in fitting.known.items())
        yield from wrapped(f"Held as known: {held}.", "", WARNING)


def _weighting(case: Case) -> str:
    fitting = case.cell.surveyed
    if fitting.own_scale == "identity":
        return "Weights are precisions: a row's variance is σ² over its weight."
    said = "Weights multiply each row's log density, so a weight of 2 counts as two rows"
    if fitting.family is None:
        said = "Weights are case weights, as in R's coxph: a weight of 2 counts as two rows"
        said += ", though not as a tie"
    if case.has_sampling_weights:
        return (
            f"{said}. Only the sandwich takes them as sampling weights, with each row as one unit "
            "as in R. For the sandwich of counts, repeat the rows."
        )
    has_clusters = "cluster" in vars(case.prepared)
    return (
        f"{said}." if has_clusters else f"{said}. For sampling weights, use inference=[sandwich]."
    )


def _doubts(case: Case) -> Iterator[str]:
    fitting, reader = case.cell.surveyed, case.cell.surveyed.reader
    if fitting.scale in ("hazard", "log time") and "event" not in reader.roles:
        yield "No time is taken as censored. To name the column that says so, give event=."
    family = case.wishes.values["family"]
    is_its_own = (fitting.own_scale, family) == ("identity", "normal")
    if case.wishes.has_family and not (fitting.family or is_its_own):
        yield f"family={family} goes unused, as {case.cell.keys['estimator']} fits no family."
    for factor in reader.factors:
        if len(levels := reader.levels.get(factor.name, ())) == 1:
            yield f"{factor.name} is always {levels[0]}, so it has no effect to estimate."


def _meanings(case: Case) -> Iterator[str]:
    fitting, reader = case.cell.surveyed, case.cell.surveyed.reader
    levels, names = reader.levels.get(reader.response.name, ()), reader.coefficients[MAIN]
    if reader.ordinal:
        yield f"The response rises through {listed(map(str, levels), 12)}."
    elif levels:
        yield f"The response is 1 for {levels[-1]}."
    is_ratio = fitting.scale != "logit" or type(fitting.family) is not FAMILIES["beta"]
    if fitting.scale in SCALES and is_ratio and set(names) - {INTERCEPT}:
        yield f"Slopes are {SCALES[fitting.scale]}."
    baselines = [
        f"{factor.name} = {level}"
        for factor in reader.factors
        if any(f"{factor.name}[T." in name for name in names)
        for level in reader.levels.get(factor.name, ())
        if not any(f"{factor.name}[T.{level}]" in name for name in names)
    ]
    if baselines:
        yield f"Compared with {listed(baselines, 12)}."


def residual_lines(found: Examination) -> Iterator[Line]:
    """Of least squares."""
    solution = found.solution
    if not isinstance(solution, LeastSquares) or solution.df is None:
        return
    if not (df := float(solution.df[0])) > 0:
        yield from wrapped("No degree of freedom is left for standard errors.", "", WARNING)
        return
    sd = float(np.sqrt(solution.dispersion[0]))
    yield from wrapped(f"Residual SD: {short(sd, 5)}, on {df:,.0f} degrees of freedom.")
