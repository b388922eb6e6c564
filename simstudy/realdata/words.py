"""One data set's fit in words and numbers, for the screen."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isinf, isnan, nan
from typing import Any

import numpy as np

from simstudy.analysis.wording import NO_VALUE, rounded, short
from simstudy.arrays import Array
from simstudy.estimators.partial_likelihood import PartialMaximum
from simstudy.likelihood.integrated import Integrated
from simstudy.likelihood.kinks import source_of_errors
from simstudy.phrases import counted, key_text, listed
from simstudy.realdata.corrections import cautions_on_clusters, cautions_on_corrections
from simstudy.realdata.examination import Examination
from simstudy.realdata.subject import Subject
from simstudy.records import Assumption, Status, kind_columns
from simstudy.report.terminal import Line, wrapped
from simstudy.theory.regularity import broken_assumptions

BOLD, WARNING = "1", "1;33"
BLANK: Line = "", ""
MOST_MODES, MOST_ITERATES, MOST_VALUES, MOST_COLUMNS = 5, 12, 12, 6
STATUSES = {
    Status.CONVERGED: "",
    Status.BOUNDARY: "The maximum is on the edge of the parameter space. A parameter on its edge "
    "has no standard error, and those of the others take it as known.",
    Status.ITERATION_LIMIT: "The climb stopped early: the values are its last iterate, and no "
    "estimate. Try a larger estimator.max_iterations, or another estimator.start.",
    Status.SINGULAR: "The likelihood is flat in some direction, or has a saddle, so these data "
    "don't determine the parameters. A covariate may be constant, or repeat others.",
    Status.NO_MAXIMUM: "The likelihood is unbounded, or grows towards infinity, so there is no "
    "estimate.",
    Status.ERROR: "The fit gave no number.",
    Status.TIMEOUT: "The fit ran for longer than its timeout.",
}
MIXED_STATUSES = {
    Status.BOUNDARY: "A variance is estimated as 0, or a correlation as ±1. That is common with "
    "few clusters or studies, and the coefficients keep their intervals.",
    Status.ITERATION_LIMIT: "The search for the variances didn't end, so there is no estimate.",
    Status.SINGULAR: "These data can't tell the variances apart. There may be too few clusters or "
    "studies, too few rows in each cluster, or a random slope of what doesn't vary within them.",
    Status.NO_MAXIMUM: "The data leave no residual variation, or no degrees of freedom, so there "
    "is no estimate.",
}
REMEDIES = {  # for a formula
    Status.SINGULAR: "Such a term is constant, or follows from others. The rest are unaffected.",
    Status.NO_MAXIMUM: "The likelihood is monotone: it rises for ever along these terms, so "
    "there is no estimate. Leave out such a term, or merge its rare levels.",
}


def data_lines(subject: Subject) -> Iterator[Line]:
    """What was fitted to what, and all that the fit took for granted."""
    observations, cell = subject.observations, subject.cell
    scenario = cell.scenario
    model = scenario.model
    size = counted(observations.n, "observation")
    if "event" in observations.arrays:
        size += f", {int((observations.arrays['event'] == 0).sum()):,} censored"
    named = ((role, ", ".join(own)) for role, own in observations.columns.items())
    roles = "; ".join(f"{role} = {names}" for role, names in named if names not in ("", role))
    yield from wrapped(f"Data: {observations.source}, {size}{f' ({roles})' if roles else ''}.")
    for note in observations.notes:
        yield from wrapped(note, "", WARNING)
    yield from wrapped(f"Model: {'. '.join(dict.fromkeys([subject.model_name, model.summary()]))}")
    yield from wrapped(f"Estimator: {cell.keys['estimator']}. {cell.estimator.description()}")
    if known := scenario.space.known:
        yield from wrapped(f"Held as known: {_assigned(known)}.", "", WARNING)
    settings = {
        f"model.{key}": value
        for key, value in model.settings().items()
        if key not in subject.told and isinstance(value, str | int | float)
    }
    if fixed := settings | dict(model.constants()):
        yield from wrapped(f"Fixed by the model, not estimated: {_assigned(fixed)}.", "", WARNING)


def sample_lines(columns: Mapping[str, Array]) -> Iterator[Line]:
    for name, values in list(columns.items())[:MOST_COLUMNS]:
        is_numeric = values.dtype.kind in "biuf"
        first = ", ".join(
            short(float(v)) if is_numeric else str(v)[:30] for v in values[:MOST_VALUES]
        )
        yield from wrapped(f"{name}: {first}{', …' if len(values) > MOST_VALUES else ''}", "  ")


def iterate_lines(found: Examination) -> Iterator[Line]:
    """The climb that won, and where each of the others ended."""
    if not found.paths:
        return
    path, names = found.paths[0], found.likelihood.space.names
    rows = [["Iterate", *names[:MOST_COLUMNS], "Log-likelihood"]]
    rows += [
        [str(step), *(short(value, 6) for value in theta[:MOST_COLUMNS]), _loglik(loglik)]
        for step, (theta, loglik) in enumerate(zip(path.theta, path.loglik, strict=True))
    ]
    rows[-1][0] = "end"
    if len(rows) > MOST_ITERATES + 2:
        rows[MOST_ITERATES - 2 : -3] = [["…"] + [""] * (len(rows[0]) - 1)]
    yield BLANK
    if not found.has_winning_path:
        yield "One of the first climbs. Another, from a further start, won:", ""
    elif len(found.paths) > 1:
        yield f"The climb that won, of {len(found.paths)}:", ""
    yield from table(rows)


def fit_lines(found: Examination, targets: Mapping[str, float]) -> Iterator[Line]:
    level, kinds, meanings = f"{short(100 * found.cell.level)}%", found.fit.kinds, found.meanings
    limits = {
        f"{kind_title(kind)} {level}": [found.column(c) for c in kind_columns(kind)[:2]]
        for kind in kinds
    }
    plain = [found.column("low"), found.column("high")]
    if not any(np.array_equal(plain, own, equal_nan=True) for own in limits.values()):
        limits = {f"Interval {level}": plain} | limits
    if found.profiles and "profile" not in kinds:
        own = [found.profiles.get(name) for name in found.names]
        ends = [(profile.low, profile.high) if profile else (nan, nan) for profile in own]
        limits[f"Profile {level}"] = list(np.array(ends, float).T)
    is_robust = any(re.fullmatch(r"sandwich|(hc|cr)\d", kind) for kind in kinds)
    rows = [["Parameter", "Target", "Estimate", "Model SE" if is_robust else "SE", *limits, "p"]]
    for j, (name, se) in enumerate(zip(found.names, found.se, strict=True)):
        rows.append(
            [
                f"{name} ({meanings[name][:30]})" if name in meanings else name,
                short(targets.get(name, nan), 6),
                *(number_text(value, se) for value in (found.estimate[j], se)),
                *(interval_text(low[j], high[j], se) for low, high in limits.values()),
                short(found.column("p_value")[j], 2),
            ]
        )
    filled = [j for j in range(len(rows[0])) if any(row[j] != NO_VALUE for row in rows[1:])]
    yield BLANK
    if len(filled) > 1:
        yield from table([[row[j] for j in filled] for row in rows])
        yield BLANK
    status = f"Status: {found.status.name.lower()}"
    if found.iterations is not None:
        status += f", after {counted(found.iterations, 'iteration')}"
    if not isnan(found.loglik):
        kind = "Log partial " if isinstance(found.solution, PartialMaximum) else "Log-"
        kind = "Restricted log-" if found.mixed and found.mixed.restricted else kind
        status += f". {kind}likelihood: {_loglik(found.loglik)}"
    yield from wrapped(f"{status}.", "", WARNING if found.status else "")
    if found.mixed and found.mixed.status[0] == found.status:
        yield from wrapped(MIXED_STATUSES.get(found.status, ""), "  ")
        return
    if found.cell.fitting and found.status in REMEDIES:
        said = f"{found.message[:1].upper()}{found.message[1:500].rstrip('.')}."
        yield from wrapped(f"{said if found.message else STATUSES[found.status]}", "  ")
        yield from wrapped(REMEDIES[found.status] if found.message else "", "  ")
        return
    yield from wrapped(found.message[:500] or _blamed_start(found) or STATUSES[found.status], "  ")
    if found.fit.warning is not None and found.fit.warning[0]:
        yield from wrapped(found.fit.warning[0][:500], "  ", WARNING)
    if found.status is Status.NO_MAXIMUM and found.paths:
        end = found.maxima.theta[0] if found.maxima else found.paths[0].theta[-1]
        yield from wrapped(f"The climb was given up at {_place(found, end)}.", "  ")
    yield from _mode_lines(found)
    yield from _rejection_lines(found)
    for caution in (*_cautions(found), *cautions_on_clusters(found)):
        yield from wrapped(caution, "", WARNING)


def kind_title(kind: str) -> str:
    """As in Wald, HC3 and Kenward-Roger."""
    if kind[-1].isdigit():
        return kind.upper()
    return {"bca": "BCa", "rstar": "r*"}.get(kind, kind.title().replace("_", "-"))


def table(rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    """A header and rows. The first column names each row, and the others are aligned as numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, (name, *values) in enumerate(rows):
        texts = (text.rjust(width) for text, width in zip(values, widths[1:], strict=True))
        yield "  ".join([name.ljust(widths[0]), *texts]).rstrip(), "" if index else BOLD


def _blamed_start(found: Examination) -> str:
    """A climb from the user's start has failed, on data that do have a maximum."""
    start, limit = (getattr(found.cell.estimator, key, None) for key in ("start", "max_iterations"))
    failed = found.status > Status.BOUNDARY and found.iterations != limit
    if start is None or not (failed and found.other_modes):
        return ""
    return (
        f"The climb from estimator.start = {key_text(start)} reached no maximum, though these data "
        "have one. Leave that key out, or start nearer to the maximum listed below."
    )


def _rejection_lines(found: Examination) -> Iterator[Line]:
    fits = found.maxima.fits if found.maxima else None
    if fits is None or fits.rejected is None or fits.rejected_loglik is None:
        return
    if not isnan(height := float(fits.rejected_loglik[0])):
        text = (
            f"The model set aside a higher peak as spurious: log-likelihood {_loglik(height)} at "
            f"{_place(found, fits.rejected[0])}."
        )
        yield from wrapped(text, "", WARNING)


def _mode_lines(found: Examination) -> Iterator[Line]:
    if not found.other_modes:
        if found.theta is not None and len(found.paths) > 1:
            yield f"No other maximum was found from {len(found.paths)} starts.", ""
        return
    theta, loglik = found.other_modes[0]
    if found.theta is not None and loglik > found.loglik:
        text = f"This maximum is only local: the likelihood is higher at {_place(found, theta, 5)}."
        advice = "For the global one, leave out estimator.start and estimator.starts."
        yield from wrapped(f"{text} {advice}", "", WARNING)
    yield f"Other maxima found: {len(found.other_modes)}.", ""
    for theta, loglik in found.other_modes[:MOST_MODES]:
        yield from wrapped(f"Log-likelihood {_loglik(loglik)} at {_place(found, theta)}.", "  ")


def _place(found: Examination, theta: Array, digits: int = 4) -> str:
    values = (short(value, digits) for value in theta)
    return _assigned(dict(zip(found.likelihood.space.names, values, strict=True)))


def _cautions(found: Examination) -> Iterator[str]:
    """Whatever makes the numbers above mean less than they seem to."""
    if found.theta is None:
        return
    if found.cell.estimator.maximises_likelihood:
        scenario = replace(found.fitted_scenario, model=found.likelihood.model)
        broken = broken_assumptions(scenario)
        if hows := [how for key, how in broken.items() if key is not Assumption.INTERIOR]:
            effect = "So the estimate may be far off, and so may its intervals."
            if found.covariance is None:
                effect = "So the estimate has no standard errors or intervals."
            elif not found.likelihood.smooth:
                effect = source_of_errors(found.likelihood, found.prepared, found.theta)
            yield " ".join([*hows, effect])
    space, profiles = found.likelihood.space, found.profiles
    low, high = (found.column(name)[: space.size] for name in kind_columns("wald")[:2])
    if profiles and (outside := np.flatnonzero((low < space.low) | (high > space.high))).size:
        names = listed(space.names[j] for j in outside)
        yield f"The Wald interval holds impossible values of {names}."
    if names := listed(name for name, profile in profiles.items() if profile.has_gap):
        yield (
            f"Another maximum is nearly as high. The profile interval of {names} spans both, and "
            "the gap between them; the Wald interval knows only one."
        )
    if names := listed(k for k, p in profiles.items() if isnan(p.low) or isnan(p.high)):
        yield f"The profile of {names} could not be followed to its limit, shown as {NO_VALUE}."
    yield from cautions_on_corrections(found)
    yield from _cautions_on_nodes(found)
    lowest = min((float(p.least_deviance) for p in profiles.values()), default=0)
    highest = max([found.loglik, *(loglik for _, loglik in found.other_modes)])
    if found.loglik - lowest / 2 > highest + 5e-4:
        yield (
            f"The profiles met a log-likelihood of {_loglik(found.loglik - lowest / 2)}, so this "
            "is not the highest maximum. Try more starts, as in estimator.starts=100."
        )


def _cautions_on_nodes(found: Examination) -> Iterator[str]:
    if isinstance(likelihood := found.likelihood, Integrated) and found.covariance is not None:
        assert found.theta is not None
        with np.errstate(all="ignore"):
            score = np.nan_to_num(likelihood.total_score(found.prepared, found.theta[None])[1][0])
        covariance = np.nan_to_num(found.covariance)
        moves = np.abs(covariance @ score) / np.sqrt(covariance.diagonal() + 1e-300)
        if moves.max() > 0.05:
            yield (
                f"The quadrature is too coarse here: with {likelihood.finer.nodes} nodes, "
                f"{likelihood.space.names[moves.argmax()]} would move by about {moves.max():.2f} "
                "standard errors. Raise estimator.nodes."
            )


def _assigned(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {key_text(value)}" for name, value in values.items())


def number_text(value: float, se: float) -> str:
    """Down to the third digit of the standard error."""
    if isinf(value):
        return "∞" if value > 0 else "−∞"
    return rounded(value, se / 100) if se > 0 else short(value, 6)


def interval_text(low: float, high: float, se: float) -> str:
    se = se if se > 0 or isinf(high - low) else (high - low) / 4
    return (
        NO_VALUE
        if isnan(low) and isnan(high)
        else f"{number_text(low, se)} to {number_text(high, se)}"
    )


def _loglik(value: float) -> str:
    return rounded(value, 5e-4)
