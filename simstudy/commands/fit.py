"""`simstudy fit` and `simstudy.fit`: fit real data, and check the intervals by simulation."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from simstudy.commands.arguments import Parser, StrPath, column_names, full_path, shown_path
from simstudy.commands.conclude import exit_code
from simstudy.commands.sequel import follow_up
from simstudy.design.apart import machines_of
from simstudy.design.vetting import refuse_faulty, unchecked_in
from simstudy.errors import InputError, StudyError, unknown_name
from simstudy.invocation import python_command, shell_command, unquoted
from simstudy.realdata.admission import admit, refuse_impossible
from simstudy.realdata.examination import Examination, examine, examine_real_data
from simstudy.realdata.examiner import Examiner
from simstudy.realdata.observations import SHORT_KEYS, observe
from simstudy.realdata.regression.case import Case, case_of
from simstudy.realdata.regression.keys import TOP_KEYS, wants_regression, wishes_of
from simstudy.realdata.regression.words import case_lines, residual_lines
from simstudy.realdata.result import Fit
from simstudy.realdata.rivals import with_rival_maxima
from simstudy.realdata.sequel import Obstacle, refuse_unknown_law
from simstudy.realdata.subject import Subject, adapt, configure
from simstudy.realdata.words import BLANK, WARNING, data_lines, fit_lines
from simstudy.report.terminal import Line, say, wrapped
from simstudy.spec.compose import Request
from simstudy.spec.overrides import parse_overrides
from simstudy.store.create import new_folder, refuse_occupied
from simstudy.store.files import write_atomically
from simstudy.validation import plain

HELP = """\
Fit one real data set, and ask whether its intervals can be trusted.

  simstudy fit data.csv family=bernoulli 'formula=cured ~ arm + log(age)'
  simstudy fit data.csv estimator=cox 'formula=time ~ arm' event=died replicates=10000
  simstudy fit data.csv model=tobit y=durable x=[age,quant]
  simstudy fit data.csv model=censored_normal y=time event=died
  simstudy fit model=linkage counts=[125,18,20,34]
  simstudy fit data.csv model=my_models.py:Weibull y=hours replicates=10000

The data are CSV, TSV, Parquet, Excel or Stata:
  y                    the column to fit; not needed if it is the only one, or is called y
  x=[…]                covariates
  event                a column of 1 where y was seen, and 0 where it is censored
  columns.NAME         the columns of any other array that your own model draws
  sheet, encoding      of a workbook; of a text file whose names come out garbled
  counts=[…]           instead of a file: how often 0, 1, 2, … were observed

A regression:
  formula              names the columns; text makes a factor. With C(…), I(…) and offset(…)
                       A term such as (1 + time | clinic) makes a mixed model
  family (normal), link, formulas.NAME     as for model=regression
  event, weights, trials, strata, cluster  the columns with these roles
  variance             the column of known variances, for a meta-analysis
  estimator (mle)      ols or cox need no family; normal mixed models default to reml
  inference=[…], hypotheses.LABEL=[…], null_value     kinds of interval, and joint tests

Any other model:
  model                see simstudy list
  model.KEY            a setting that the data can't show, such as model.trials
  model.known=[…]      the parameters to hold at their model.KEY values; all others are estimated
  estimator, estimator.KEY     the model's own by default

For both:
  level (0.95)         of the Wald and profile intervals
  out (a new folder under outputs/), report (true; false skips figures and HTML)

Can the intervals be trusted?
  replicates, or precision     go on to simulate from the fit, at the data's own n, covariates
                               and censoring, and double n until the intervals cover
  n                            sizes to try instead of doubling
  remedies (true)              where they don't cover, find intervals that do, and give them
  seed, bands.coverage, jobs, backend, scheduler     as in a study

Exit codes: 0 done; 1 there is no estimate, or the simulation can't be made; 2 bad input.
"""
_FILE_KEYS = ("sheet", "encoding")
_DATA_KEYS = (*SHORT_KEYS, "columns", *_FILE_KEYS, "counts")
_ASKING_KEYS = ("replicates", "precision")
_STUDY_KEYS = (
    *("model", "estimator", "level", "out", "report", *_ASKING_KEYS, "n", "seed", "bands"),
    *("jobs", "timeout", "isolate", "backend", "scheduler"),
    *("title", "hypotheses", "null_value", "remedies"),
)


def fit(
    data: Any = None,
    *overrides: str,
    y: Any = None,
    x: Any = None,
    event: Any = None,
    columns: Mapping[str, Any] | None = None,
    counts: Sequence[int] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    config_dir: StrPath | None = None,
    trust_code: bool = False,
    **keys: Any,
) -> Fit:
    """Fit one data set: `fit("data.csv", model="tobit", y="durable", x=["age", "quant"])`.

    A regression is `fit("data.csv", family="poisson", formula="y ~ a + offset(log(t))")`.
    `data` is a file or a DataFrame, whose columns `y`, `x` and `event` name; or it is the array y,
    and they are arrays too. `columns` gives any other arrays that the model draws. `keys` and
    `overrides` are those of `run`. With `replicates`, the result's `study` simulates from the fit.
    Files are written only then, or with `out`.
    """
    given = {"y": y, "x": x, "event": event, **(columns or {})}
    roles = {role: value for role, value in given.items() if value is not None}
    config_dirs = [full_path(config_dir)] if config_dir else []
    request = Request(parse_overrides(overrides) | plain(keys), config_dirs, trust_code)
    reading = {"sheet": sheet, "encoding": encoding}
    subject = _subject(request, data, roles, counts, reading)
    # The manifest names the data's columns, and never holds their values.
    source = data if isinstance(data, str | Path) else subject.source
    named = roles if isinstance(subject, Case) else subject.observations.columns
    named = named if counts is None else {"counts": [*map(int, counts)]}
    keys |= {key: value for key, value in reading.items() if value is not None}
    command = python_command("fit", [source, *overrides], {**named, **keys})
    return _fit(subject, request, command, None)


def main(arguments: list[str], trust_code: bool) -> int:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(HELP, end="")
        return 0 if arguments else 2
    given = Parser().parse_intermixed_args(arguments)
    words: list[str] = given.overrides
    is_file = words and ("=" not in words[0] or Path(words[0]).is_file())
    file = words.pop(0) if is_file else None
    own: dict[str, str] = {}
    for word in list(words):
        key, _, text = word.partition("=")
        if (head := key.partition(".")[0]).lower() in _DATA_KEYS and text:
            own[head.lower() + key.removeprefix(head)] = text
            words.remove(word)
    reading = {key: unquoted(own.pop(key)) for key in _FILE_KEYS if key in own}
    counts = own.pop("counts", None)
    roles = {
        key.removeprefix("columns."): column_names(text)
        if key == "x" or text.startswith("[")
        else unquoted(text)
        for key, text in own.items()
    }
    counts = counts and parse_overrides([f"counts={counts}"])["counts"]
    request = Request(parse_overrides(words), given.config_dir, trust_code)
    subject = _subject(request, file, roles, counts, reading)
    result = _fit(subject, request, shell_command(["fit", *arguments], trust_code), say)
    if not result.has_estimate:
        raise StudyError(f"The fit ended without an estimate: its status is {result.status}.")
    return exit_code(result.study) if result.study else 0


def _subject(
    request: Request, data: Any, roles: Mapping[str, Any], counts: Any, reading: Mapping[str, Any]
) -> Subject | Case:
    heads, is_regression = _heads(request), wants_regression(request.overrides)
    allowed = (*_STUDY_KEYS, *(TOP_KEYS if is_regression else ()))
    if unknown := [head for head in heads if head not in allowed]:
        choices = (*_DATA_KEYS, *_STUDY_KEYS, *TOP_KEYS)
        raise InputError(
            *(
                f"{head}= is for a regression: give formula=, and no other model."
                if head in TOP_KEYS
                else unknown_name("key of fit", head, choices)
                for head in unknown
            )
        )
    if not ("model" in heads or is_regression):
        raise InputError(
            "Name the model to fit, as in model=normal, or give a formula, as in "
            "'formula=y ~ a + b'. See: simstudy list"
        )
    if "n" in heads and not _asks(request):
        raise InputError("n= gives sizes to simulate at, so it needs replicates= too.")
    if request.overrides.get("remedies") and not _asks(request):
        raise InputError("Remedies are chosen by simulation, so remedies= needs replicates= too.")
    wishes = wishes_of(request, roles) if is_regression else None
    config = wishes.config if wishes else configure(request)
    if config.keys["out"]:
        refuse_occupied(full_path(config.keys["out"]))
    sizes = config.arms[0].n if "n" in heads else ()
    if wishes is None:
        return adapt(config, request.overrides, observe(data, roles, counts, **reading), sizes)
    if counts:
        raise InputError("The formula names the columns, so counts= has no use.")
    return case_of(wishes, data, reading, sizes)


def _heads(request: Request) -> list[str]:
    given = (key for key, value in request.overrides.items() if value is not None)
    return [key.partition(".")[0].lower() for key in given]


def _asks(request: Request) -> bool:
    """Whether a simulation is wanted."""
    return any(head in _ASKING_KEYS for head in _heads(request))


def _fit(
    subject: Subject | Case,
    request: Request,
    command: str,
    show: Callable[[Iterable[Line]], None] | None,
) -> Fit:
    """With `show`, lines appear as soon as they are known, and files are always written."""
    keys, simulates = subject.config.keys, _asks(request)

    def tell(*lines: Line) -> None:
        result.lines += lines
        if show:
            show(lines)

    with Examiner(subject, _examination, subject.cell, machines_of(subject.config)) as examiner:
        result = examiner.ask(_result)
        result.examiner = examiner
        if show:
            show(result.lines)
        if not (show or keys["out"] or simulates):
            return result
        name = subject.config.arms[0].model.label
        with new_folder(keys["out"] and full_path(keys["out"]), f"fit-{name}") as path:
            result.write_tables(path)
            try:
                figures = result.write_figures(path) if keys["report"] else []
                tell(BLANK, (f"Estimates: {shown_path(path / 'fit.csv')}", ""))
                tell(*((f"Figure: {shown_path(figure)}", "") for figure in figures))
                if simulates:
                    wanted = keys["remedies"] if "remedies" in _heads(request) else True
                    follow_up(subject, result, wanted, command, tell)
            except Obstacle as obstacle:
                if show:
                    raise
                tell(*wrapped(str(obstacle), "", WARNING))
                warnings.warn(str(obstacle), stacklevel=3)
            finally:
                write_atomically(path / "fit.txt", f"{result!r}\n".encode())
    return result


def _examination(subject: Subject | Case) -> Examination:
    if isinstance(subject, Case):
        return with_rival_maxima(examine(subject.cell, subject.data))
    data = admit(subject)
    refuse_faulty(unchecked_in(subject.plan))
    found = examine_real_data(subject.cell, data)
    refuse_impossible(subject, found)
    refuse_unknown_law(subject, found)
    return replace(with_rival_maxima(found), columns=subject.observations.columns)


def _result(subject: Subject | Case, found: Examination) -> Fit:
    head = case_lines(subject) if isinstance(subject, Case) else data_lines(subject)
    return Fit.of(found, [*head, *fit_lines(found, {}), *residual_lines(found)])
