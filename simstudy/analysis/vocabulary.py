"""The `claims` and `figures` of a study file, read and checked. Nothing in them is evaluated."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

from simstudy.analysis.checks import KIND_CHECKS, SHARED_BANDS, Verdict
from simstudy.analysis.comparisons import OF_ESTIMATES, OF_KINDS
from simstudy.analysis.measures import EXTRA, KIND_MEASURES, MEASURES
from simstudy.errors import InputError
from simstudy.hints import DEFAULT_BANDS, ONE_OR_MORE, Band, Finite, Flag, Names, Words
from simstudy.validation import OneOf, Rule, is_finite, validated, validated_each, validated_fields

# Measures that only claims and figures use: another one, shifted by the target.
CENTRES = {"mean_estimate": "bias", "median_estimate": "median_bias"}
OF_ALL_FITS = ("failure_rate", "warning_rate")  # failed ones too
BY_KIND = {
    "measure": [m.__name__ for m in KIND_MEASURES],
    "comparison": list(OF_KINDS),
    "check": list(KIND_CHECKS),
}
FIT_NAMES = {
    "measure": [
        *(m.__name__ for m in MEASURES),
        *(*BY_KIND["measure"], *OF_ALL_FITS, "joint_coverage", "lr_coverage", *CENTRES),
    ],
    "comparison": [*OF_ESTIMATES, *OF_KINDS],
    "check": [*DEFAULT_BANDS, *SHARED_BANDS],
}
SOURCES = (*FIT_NAMES, "quantity")  # the last is a probe's
EXTREMES = {"largest": max, "smallest": min}
STANDARD_KINDS = (
    *("factors", "rejection", "methods", "width", "estimates"),
    *("nested_loop", "histograms", "performance", "error_rate"),
    *("quantiles", "joint", "zip_plot", "standard_errors"),
)
ROW_KINDS = ("lines", "matrices", "surface")
STYLES = ("line", "dashed", "dotted", "marked", "points", "stems", "bars", "vertical")
GUIDES = ("theory", "diagonal")
SCALES = ("linear", "log", "symlog")
MOST_ENTRIES = 100
MOST_PLOTS = 4

Filter = Mapping[str, Sequence[Any]]  # the values that each key may have


@dataclass(frozen=True)
class Selection:
    """Some rows of a study's results, perhaps less or over something else."""

    names: Sequence[tuple[str, str]]  # source and name
    where: Filter = field(default_factory=dict)
    unless: Filter = field(default_factory=dict)
    minus: str = ""  # `theory`, a key, or a probe's quantity
    per: str = ""


@dataclass(frozen=True)
class Claim:
    text: str
    selection: Selection
    test: str  # as `between` or `verdict`
    operand: Any

    @property
    def along(self) -> str:
        """The key by which quantities are ordered, if the claim is of that kind."""
        return str(self.operand) if self.test.endswith("_with") else ""


@dataclass(frozen=True)
class Plot:
    selection: Selection
    kind: str = "lines"
    x: str = "n"
    colour: str = ""
    panels: Sequence[str] = ()
    xlabel: str = ""
    ylabel: str = ""
    xscale: str = ""
    yscale: str = "linear"
    guide: str | float | None = None  # `theory`, `diagonal`, or a height
    estimates: bool = False  # histograms of the study's estimates lie behind the lines
    styles: Mapping[str, str] = field(default_factory=dict)  # by quantity, or as `sample=2`
    labels: Mapping[str, str] = field(default_factory=dict)  # words for a name or a key's value


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    plots: Sequence[Plot]


Values = Annotated[
    list[Any],
    ONE_OR_MORE,
    Rule(
        "a value or a list of values",
        lambda v: v and not any(isinstance(x, dict | None) for x in v),
    ),
]
Where = Annotated[
    dict[str, Values],
    BeforeValidator(lambda value: {} if value is None else value),
    Rule("keys with their values, as in {n: 100}"),
]
FileName = Annotated[
    str,
    Rule(
        "of a to z, digits and _, as the name becomes a file's",
        re.compile(r"[a-z0-9_]{1,60}").fullmatch,
    ),
]
FILTERS = {"where": Where, "unless": Where}
_SELECTING = {**dict.fromkeys(SOURCES, Names), **FILTERS, "per": Words, "minus": Words}
_TESTS = {
    **{"between": Band, "outside": Band, "above": Finite, "below": Finite},
    **{"rises_with": Words, "falls_with": Words},
    "verdict": Annotated[str, OneOf(tuple(v.value for v in Verdict if v is not Verdict.UNDECIDED))],
}
_PLOT = {
    **dict.fromkeys(("x", "colour", "xlabel", "ylabel"), Words),
    "kind": Annotated[str, OneOf((*ROW_KINDS, *STANDARD_KINDS))],
    "panels": Names,
    "xscale": Annotated[str, OneOf(SCALES[:2])],
    "yscale": Annotated[str, OneOf(SCALES)],
    "guide": Annotated[
        Any, Rule("theory, diagonal or a height", lambda g: is_finite(g) or g in GUIDES)
    ],
    "estimates": Flag,
    "styles": dict[str, Annotated[str, OneOf(STYLES)]],
    "labels": dict[Words, Words],
}
_Entries = Annotated[
    list[Any],
    Rule(
        f"a list of at most {MOST_ENTRIES}, each begun with a dash", lambda e: not e[MOST_ENTRIES:]
    ),
]
_Named = Annotated[
    dict[str, Any],
    Rule(f"at most {MOST_ENTRIES} names, each with its settings", lambda e: len(e) <= MOST_ENTRIES),
]
_Plots = Annotated[
    list[Any], Rule(f"a list of 1 to {MOST_PLOTS} plots", lambda p: 0 < len(p) <= MOST_PLOTS)
]


def read_claims(value: Any) -> list[Claim]:
    entries = enumerate(validated(value or [], _Entries, "claims"))
    return validated_each(((f"claims.{index}", entry) for index, entry in entries), _claim)


def read_figures(value: Any) -> list[Figure]:
    return validated_each(named_entries(value, "figures"), _figure)


def read_filter(place: str, value: Any) -> Filter:
    found: Filter = validated(value, Where, place)
    return found


def named_entries(value: Any, key: str) -> Iterable[tuple[str, Any]]:
    entries: dict[str, Any] = validated(value or {}, _Named, key)
    return entries.items()


def could_be_given(source: str, name: str) -> bool:
    """Whether fits may give this. The names of kinds and extras are not known before they run."""
    is_extra = source != "check" and name.startswith(EXTRA)
    is_of_kind = name.endswith(tuple(f"_{stem}" for stem in BY_KIND[source]))
    return name in FIT_NAMES[source] or is_extra or is_of_kind


def _claim(place: str, entry: Any) -> Claim:
    given = validated_fields(entry, {"claim": Words, **_SELECTING, **_TESTS}, place)
    tests = [test for test in _TESTS if test in given]
    if len(tests) != 1:
        raise InputError(f"{place} needs exactly one of {', '.join(_TESTS)}.")
    (test,), selection = tests, _selection(place, given)
    is_plain_check = {source for source, _ in selection.names} == {"check"}
    if test == "verdict" and (selection.per or selection.minus or not is_plain_check):
        raise InputError(f"{place}: only a plain check has a verdict.")
    return Claim(given.get("claim", ""), selection, test, given[test])


def _figure(name: str, entry: Any) -> Figure:
    place, words = f"figures.{name}", {"title": Words, "caption": Words}
    validated(name, FileName, "A figure's name")
    own = {} if isinstance(entry, dict) and "plots" in entry else {**_SELECTING, **_PLOT}
    given = validated_fields(entry, {**words, "plots": _Plots, **own}, place)
    title, caption = (given.pop(word, "") for word in words)
    entries = {f"{place}.plots.{at}": plot for at, plot in enumerate(given.get("plots", ()))}
    plots = validated_each((entries or {place: given}).items(), _plot)
    if plots[1:] and any(plot.kind in STANDARD_KINDS for plot in plots):
        raise InputError(f"{place}: only {', '.join(ROW_KINDS)} can share a figure.")
    return Figure(name, title, caption, plots)


def _plot(place: str, entry: Any) -> Plot:
    given = validated_fields(entry, {**_SELECTING, **_PLOT}, place)
    if given.get("kind") in STANDARD_KINDS:
        filters = validated_fields(entry, {"kind": Any, **FILTERS}, place)
        return Plot(Selection((), *(filters.get(key, {}) for key in FILTERS)), given["kind"])
    plot = Plot(_selection(place, given), **{key: given[key] for key in _PLOT if key in given})
    by_colour = [key for key in plot.styles if key.startswith(f"{plot.colour}=")]
    styled = [*(name for _, name in plot.selection.names), *by_colour]
    validated_fields(plot.styles, dict.fromkeys(styled, Any), f"{place}.styles")
    return plot


def _selection(place: str, given: Mapping[str, Any]) -> Selection:
    names = [(source, name) for source in given if source in SOURCES for name in given[source]]
    if not names:
        raise InputError(f"{place} needs one of {', '.join(SOURCES)}.")
    return Selection(names, **{k: given[k] for k in _SELECTING if k in given and k not in SOURCES})
