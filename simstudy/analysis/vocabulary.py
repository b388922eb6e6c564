"""The `claims` and `figures` of a study file, read and checked. Nothing in them is evaluated."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from reprlib import repr as brief
from typing import Annotated, Any

from simstudy.analysis.checks import DEFAULT_BANDS, KIND_CHECKS, SHARED_BANDS, Verdict
from simstudy.analysis.comparisons import OF_ESTIMATES, OF_KINDS
from simstudy.analysis.measures import EXTRA, KIND_MEASURES, MEASURES
from simstudy.errors import InputError, unknown_name
from simstudy.validation import FLAG, validated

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
SELECTING = (*SOURCES, "where", "unless", "per", "minus")
TESTS = ("between", "outside", "above", "below", "rises_with", "falls_with", "verdict")
STANDARD_KINDS = (
    *("rejection", "methods", "width", "estimates"),
    *("nested_loop", "histograms", "performance", "error_rate"),
    *("quantiles", "joint", "zip_plot", "standard_errors"),
)
ROW_KINDS = ("lines", "matrices", "surface")
STYLES = ("line", "dashed", "dotted", "marked", "points", "stems", "bars", "vertical")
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
    test: str  # one of TESTS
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


def read_claims(value: Any) -> list[Claim]:
    if not (isinstance(value, list | None) and len(value or ()) <= MOST_ENTRIES):
        raise InputError(
            f"claims must be a list of at most {MOST_ENTRIES}, each begun with a dash."
        )
    return _each(_claim, ((f"claims.{index}", entry) for index, entry in enumerate(value or ())))


def read_figures(value: Any) -> list[Figure]:
    if not (isinstance(value, dict | None) and len(value or ()) <= MOST_ENTRIES):
        raise InputError(f"figures must give each of at most {MOST_ENTRIES} names its settings.")
    return _each(_figure, ((f"figures.{name}", entry) for name, entry in (value or {}).items()))


def read_filter(place: str, value: Any) -> Filter:
    if not isinstance(value, dict | None):
        raise InputError(f"{place} must give keys their values, as in {{n: 100}}.")
    lists = {key: _listed(values) for key, values in (value or {}).items()}
    for key, values in lists.items():
        if not values or any(isinstance(one, dict | None) for one in values):
            raise InputError(f"{place}.{key} must be a value or a list of values.")
    return lists


def could_be_given(source: str, name: str) -> bool:
    """Whether fits may give this. The names of kinds and extras are not known before they run."""
    is_extra = source != "check" and name.startswith(EXTRA)
    is_of_kind = name.endswith(tuple(f"_{stem}" for stem in BY_KIND[source]))
    return name in FIT_NAMES[source] or is_extra or is_of_kind


def _each(read: Any, entries: Iterable[tuple[str, Any]]) -> list[Any]:
    found = []
    problems: list[str] = []
    for place, entry in entries:
        try:
            found.append(read(place, entry))
        except InputError as error:
            problems += error.args
    if problems:
        raise InputError(*problems)
    return found


def _claim(place: str, entry: Any) -> Claim:
    _known_keys(place, entry, ("claim", *SELECTING, *TESTS))
    tests = [test for test in TESTS if test in entry]
    if len(tests) != 1:
        raise InputError(f"{place} needs exactly one of {', '.join(TESTS)}.")
    (test,), selection = tests, _selection(place, entry)
    operand, at = entry[test], f"{place}.{test}"
    if not selection.names:
        raise InputError(f"{place} needs one of {', '.join(SOURCES)}.")
    if test in ("between", "outside"):
        is_pair = isinstance(operand, list) and len(operand) == 2 and all(map(_is_number, operand))
        if not (is_pair and operand[0] < operand[1]):
            raise InputError(f"{at} must be [low, high], not {brief(operand)}.")
    elif test in ("above", "below") and not _is_number(operand):
        raise InputError(f"{at} must be a number, not {brief(operand)}.")
    elif test == "verdict":
        _choice(at, operand, [v.value for v in Verdict if v is not Verdict.UNDECIDED])
        if selection.per or selection.minus or {s for s, _ in selection.names} != {"check"}:
            raise InputError(f"{place}: only a plain check has a verdict.")
    elif test.endswith("_with"):
        _text(at, operand)
    return Claim(_text(f"{place}.claim", entry.get("claim", "")), selection, test, operand)


def _figure(place: str, entry: Any) -> Figure:
    name = place.removeprefix("figures.")
    if not re.fullmatch(r"[a-z0-9_]{1,60}", name):
        raise InputError(f"{place}: the name becomes a file's, so use a to z, digits and _.")
    words = ("title", "caption")
    _known_keys(place, entry, (*words, "plots", *(() if "plots" in (entry or ()) else _PLOT_KEYS)))
    entries = {place: {key: value for key, value in entry.items() if key not in words}}
    if "plots" in entry:
        if not (isinstance(entry["plots"], list) and 0 < len(entry["plots"]) <= MOST_PLOTS):
            raise InputError(f"{place}.plots must list from 1 to {MOST_PLOTS} plots.")
        entries = {f"{place}.plots.{index}": plot for index, plot in enumerate(entry["plots"])}
    plots = _each(_plot, entries.items())
    if plots[1:] and any(plot.kind in STANDARD_KINDS for plot in plots):
        raise InputError(f"{place}: only {', '.join(ROW_KINDS)} can share a figure.")
    title, caption = (_text(f"{place}.{word}", entry.get(word, "")) for word in words)
    return Figure(name, title, caption, plots)


_PLOT_KEYS = (*SELECTING, *(name for name in Plot.__dataclass_fields__ if name != "selection"))


def _plot(place: str, entry: Any) -> Plot:
    _known_keys(place, entry, _PLOT_KEYS)
    selection = _selection(place, entry)
    given = {key: value for key, value in entry.items() if key not in SELECTING}
    kind = _choice(f"{place}.kind", given.get("kind", "lines"), (*ROW_KINDS, *STANDARD_KINDS))
    if kind in STANDARD_KINDS:
        _known_keys(place, entry, ("kind", "where", "unless"))
    elif not selection.names:
        raise InputError(f"{place} needs one of {', '.join(SOURCES)}.")
    for key, value in given.items():
        at = f"{place}.{key}"
        if key in ("xscale", "yscale"):
            _choice(at, value, SCALES if key == "yscale" else SCALES[:2])
        elif key == "guide":
            given[key] = value if _is_number(value) else _choice(at, value, ("theory", "diagonal"))
        elif key == "panels":
            given[key] = [_text(at, one) for one in _listed(value)]
        elif key == "estimates":
            given[key] = validated(value, Annotated[bool, FLAG], at)
        elif key == "styles":
            by_colour = (
                [k for k in value if k.startswith(f"{given.get('colour')}=")]
                if isinstance(value, dict)
                else []
            )
            _known_keys(at, value, [*(name for _, name in selection.names), *by_colour])
            given[key] = {name: _choice(f"{at}.{name}", s, STYLES) for name, s in value.items()}
        elif key == "labels":
            _known_keys(at, value, value)
            given[key] = {name: _text(f"{at}.{name}", text) for name, text in value.items()}
        else:
            given[key] = _text(at, value)
    return Plot(selection, **given)


def _selection(place: str, entry: Mapping[str, Any]) -> Selection:
    names = [
        (source, _text(f"{place}.{source}", name))
        for source in entry
        if source in SOURCES
        for name in _listed(entry[source])
    ]
    where, unless = (read_filter(f"{place}.{key}", entry.get(key)) for key in ("where", "unless"))
    minus, per = (_text(f"{place}.{key}", entry.get(key, "")) for key in ("minus", "per"))
    return Selection(names, where, unless, minus, per)


def _known_keys(place: str, entry: Any, allowed: Collection[str]) -> None:
    if not isinstance(entry, dict):
        raise InputError(f"{place} must hold lines of `key: value`, not {brief(entry)}.")
    if unknown := [key for key in entry if key not in allowed]:
        raise InputError(*(f"{place}: {unknown_name('key', key, allowed)}" for key in unknown))


def _choice(place: str, value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"{place}: {unknown_name('value', str(value), choices)}")
    return str(value)


def _text(place: str, value: Any) -> str:
    if isinstance(value, list | dict | None):
        raise InputError(f"{place} must be text, not {brief(value)}.")
    return " ".join(str(value).split())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308
