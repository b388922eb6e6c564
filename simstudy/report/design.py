"""The study's design, in the terms that journals ask for (Morris, White and Crowther, 2019)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isnan, nan, sqrt
from typing import Any

from simstudy.analysis.checks import SHARED_BANDS, Verdict
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.measures import EXTRA
from simstudy.analysis.montecarlo import Measured
from simstudy.analysis.own_measures import RESAMPLES
from simstudy.analysis.rivals import FAILURE_RULES
from simstudy.analysis.series import Series
from simstudy.analysis.standings import Standings
from simstudy.analysis.wording import NO_VALUE, short, with_mcse
from simstudy.numerics.wald import alpha_of
from simstudy.phrases import counted, key_text, listed
from simstudy.records import CellRecord, Estimand
from simstudy.report.table import Table
from simstudy.report.tables import MAIN_MEASURES, main_measures, measured_names, pseudo_true_note

_LONG = re.compile(r"\d+\.\d{10,}")


@dataclass(frozen=True)
class Described:
    """A model or an estimator, with every value that each of its settings takes."""

    name: str
    summary: str
    settings: Mapping[str, str]
    formula: str = ""
    known: str = ""
    assumed: str = ""


def subject(analysis: Analysis) -> str:
    """What was studied, in a sentence."""
    records = [cell.record for cell in analysis.cells]
    estimators = _values(record.keys["estimator"] for record in records)
    text = f"{_products(analysis).capitalize()} by {estimators}"
    if analysis.is_simulated:
        text += f" in the model {_values(record.keys['model'] for record in records)}"
    if n := _sizes(analysis):
        text += f", at n = {n}"
    return f"{text}, with {_replicates(analysis)} in each cell."


def sizes(analysis: Analysis) -> str:
    settings = {key_text(contest.keys) for contest in analysis.contests}
    at = f", at n = {n}" if (n := _sizes(analysis)) else ""
    return (
        f"That makes {counted(len(settings), 'setting')}{at}, with {_replicates(analysis)} of each."
    )


def aims(standings: Standings) -> str:
    """What the study finds out, apart from any law."""
    analysis, measured = standings.analysis, measured_names(standings.analysis)
    if goal := analysis.rules.solve:
        measure = goal["measure"].replace("_", " ")
        return f"To find the value of {goal['for']} at which the {measure} is {goal['equals']}."
    methods = listed(dict.fromkeys(map(standings.method, standings.entries)), most=10)
    tests = standings.tests if standings.is_about_tests else []
    has_intervals = any(name.endswith("coverage") for name in measured)
    qualities = {
        "bias": "bias" in measured,
        "precision": "bias" in measured,
        "coverage": has_intervals,
        "interval width": has_intervals,
        "type I error": any(entry.is_null for entry in tests),
        "power": any(not entry.is_null for entry in tests),
    }
    asked = listed(text for text, is_asked in qualities.items() if is_asked)
    if analysis.compares:
        return f"To compare {methods}{f' by {asked}' if asked else ''}."
    return f"To measure the {asked} of {methods}." if asked and not analysis.has_theory else ""


def measures(analysis: Analysis, own: Iterable[str]) -> dict[str, str]:
    """What each measure of the main tables is."""
    level = analysis.cells[0].record.level
    meanings = {
        "bias": "the mean of estimate − target",
        "emp_se": "the standard deviation of estimate − target",
        "model_se": "the root mean square of the standard errors that the fits report",
        "rmse": "the root mean square of estimate − target",
        "variance_ratio": "the variance over the asymptotic one",
        "coverage": (
            f"the share of {short(100 * level)}% intervals that hold the target; a fit without one "
            "is a miss"
        ),
        "width": "the mean width of the intervals that are finite",
        "rejection_rate": (
            f"the share of p-values at most {short(alpha_of(level))}, which is the type I error "
            "where the hypothesis is true and elsewhere the power; a missing one rejects nothing"
        ),
    }
    shown = main_measures(analysis)
    if analysis.compares and "width" in measured_names(analysis):
        shown["width"] = MAIN_MEASURES["width"]
    extras = (name for name in measured_names(analysis) if name.startswith(EXTRA))
    return (
        {shown[name]: meaning for name, meaning in meanings.items() if name in shown}
        | {name: f"the mean of the fits' {name.removeprefix(EXTRA)}" for name in extras}
        | dict.fromkeys(own, f"the study's own, with an MCSE from {RESAMPLES} bootstrap resamples")
    )


def bands(analysis: Analysis) -> list[tuple[str, str, Sequence[float]]]:
    """Each check that the study has, with its quantity and its band."""
    quantities = {
        "bias": "bias over the SE",
        "variance": "variance over the asymptotic variance",
        "coverage": "miss rate of the intervals over the nominal one",
        "size": "type I error over the nominal one (a test below the band is conservative)",
        "normality": (
            "Kolmogorov distance of the standardised estimates from the normal law (heavy tails "
            "overrule it)"
        ),
        "rate": "slope of log median absolute error on log n",
    }
    checks = [check for cell in analysis.cells for check in cell.checks]
    checks += [check for series in analysis.series for check in series.rates]
    used = {c.name.rpartition("_")[2] for c in checks if c.verdict is not Verdict.NOT_APPLICABLE}
    return [
        (name, quantity, analysis.bands[SHARED_BANDS.get(name, name)])
        for name, quantity in quantities.items()
        if name in used
    ]


def failures(analysis: Analysis) -> str:
    """How many fits failed, and what was done about it."""
    failed = sum(round(cell.failure_share * cell.stored) for cell in analysis.cells)
    stored = sum(cell.stored for cell in analysis.cells)
    if not failed:
        return f"None of the {stored:,} fits failed."
    text = f"Of {counted(stored, 'fit')}, {failed:,} failed"
    worst = max(analysis.cells, key=lambda cell: cell.failure_share)
    if label := analysis.label(worst.record.keys):
        text += f"; the largest share is {short(100 * worst.failure_share, 3)}%, for {label}"
    references = listed(dict.fromkeys(cell.reference for cell in analysis.cells if cell.reference))
    rule = analysis.rules.failures if references else "each"
    handling = FAILURE_RULES[rule]
    if rule == "fallback":
        handling += f" The reference is {references}."
    return f"{text}. {handling}"


def _sizes(analysis: Analysis) -> str:
    return _values(sorted({cell.n for cell in analysis.cells if cell.n}))


def _replicates(analysis: Analysis) -> str:
    counts = [cell.record.replicates for cell in analysis.cells]
    most = counted(max(counts), "replicate")
    return most if min(counts) == max(counts) else f"{min(counts):,} to {most}"


def _products(analysis: Analysis) -> str:
    """What the methods give, above all."""
    main = [(cell, estimand) for cell in analysis.cells for estimand in cell.main]
    others = [
        "intervals" if "coverage" in cell.measures[estimand.name] else "tests"
        for cell, estimand in main
        if not estimand.estimated
    ]
    return listed(dict.fromkeys([*(["estimates"] if len(others) < len(main) else []), *others]))


def models(analysis: Analysis) -> list[Described]:
    return [
        Described(
            name=key_text(records[0].keys.get("model", "")),
            summary=records[0].model_summary,
            settings=_settings([record.model_values for record in records]),
            formula=records[0].model_formula,
            known=listed(dict.fromkeys(listed(r.known, most=20) for r in records if r.known)),
        )
        for records in _records_by(analysis, "model")
    ]


def estimators(analysis: Analysis) -> list[Described]:
    return [
        Described(
            name=key_text(records[0].keys["estimator"]),
            summary=records[0].estimator_summary,
            settings=_settings([record.estimator_settings for record in records]),
            assumed=" ".join(dict.fromkeys(r.assumed_summary for r in records if r.misspecified)),
        )
        for records in _records_by(analysis, "estimator")
    ]


def estimands_table(analysis: Analysis, most: int) -> Table:
    """Each series' targets and, where there is a law, n times its variance at the largest n."""

    def setting(series: Series) -> str:
        return analysis.label({**series.keys, "estimator": None})

    def rows_of(series: Series) -> list[list[str]]:
        cell = series.cells[-1]
        return [
            [
                f"{estimand.name} (derived)" if estimand.derived else estimand.name,
                _definition(estimand),
                _with_error(cell.targets[estimand.name], _target_mcse(estimand)),
                _with_error(_given(estimand.tends_to), estimand.target_mcse),
                short(_given(estimand.null_value)) if tests else NO_VALUE,
                _unit_variance(estimand, cell.n or 1),
            ]
            for estimand in cell.record.estimands
            if estimand.estimated or not isnan(cell.targets[estimand.name])
        ]

    tests = Standings(analysis).is_about_tests
    rows = []
    for rivals in grouped(analysis.series[:most], setting):
        # Estimators mostly share their targets and information, and then need no rows of their own.
        fullest = max(map(rows_of, rivals), key=len)
        if all(row in fullest for series in rivals for row in rows_of(series)):
            rows += [[setting(rivals[0]), *row] for row in fullest]
        else:
            rows += [[analysis.label(each.keys), *row] for each in rivals for row in rows_of(each)]
    header = [
        *("Setting", "Estimand", "Definition", "Target"),
        *("Fit tends to", "Null value", "Asymptotic variance × n"),
    ]
    kept = [j for j in range(len(header)) if any(row[j] not in ("", NO_VALUE) for row in rows)]
    note = pseudo_true_note(analysis, analysis.cells)
    header, *rows = ([row[j] for j in kept] for row in [header, *rows])
    return Table(header, rows, sum(j < 3 for j in kept), note)


def share_mcse(analysis: Analysis) -> str:
    """The MCSE that a nominal coverage or size has in the cell with the fewest fits that count."""
    level = analysis.cells[0].record.level
    counts = (
        own[name].used
        for cell in analysis.cells
        for own in cell.measures.values()
        for name in own.keys() & {"coverage", "rejection_rate"}
    )
    fewest = min(filter(None, counts), default=0)
    return short(sqrt(level * (1 - level) / fewest), 2) if fewest else ""


def _definition(estimand: Estimand) -> str:
    varies = "the target is its mean over the replicates" if isnan(estimand.target) else ""
    return "; ".join(filter(None, [estimand.definition, varies]))


def _target_mcse(estimand: Estimand) -> float:
    return estimand.target_mcse if estimand.tends_to is None else 0


def _given(value: float | None) -> float:
    return nan if value is None else value


def _records_by(analysis: Analysis, key: str) -> list[list[CellRecord]]:
    records = (cell.record for cell in analysis.cells)
    return grouped(records, lambda record: key_text(record.keys.get(key)))


def _settings(variants: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Those that have a value somewhere."""
    given = (name for variant in variants for name, value in variant.items() if value is not None)
    names = dict.fromkeys(name for name in given if name != "known")
    return {
        name: f"{textual[:200]}…" if len(textual) > 200 else textual
        for name in names
        if (textual := _values(variant[name] for variant in variants if name in variant))
    }


def _values(values: Iterable[Any]) -> str:
    """Fitted values come with all their digits, which config.yaml keeps."""
    texts = dict.fromkeys(map(key_text, values))
    return listed((_LONG.sub(lambda number: f"{float(number[0]):.8g}", t) for t in texts), most=10)


def _unit_variance(estimand: Estimand, n: int) -> str:
    if estimand.variance is None:
        return NO_VALUE
    return _with_error(n * estimand.variance, n * estimand.variance_mcse)


def _with_error(value: float, mcse: float) -> str:
    return with_mcse(Measured(value, mcse)) if mcse else short(value, 6)
