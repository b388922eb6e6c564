"""A user's table and formula, as a cell that a study's own code can fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.wording import short
from simstudy.arrays import Array, Named
from simstudy.datafiles.reading import read_table
from simstudy.datafiles.table import DataTable
from simstudy.datafiles.variables import Variables, variables_in
from simstudy.design.apart import run_apart
from simstudy.design.plan import make_plan
from simstudy.design.planned import Plan
from simstudy.engine.cell import Aims, Cell
from simstudy.engine.refusals import refusal_of
from simstudy.engine.routes import method_of
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.estimators.formula import FitsFormula
from simstudy.formulas.parsing import parse
from simstudy.formulas.prepared import array_name
from simstudy.formulas.reading import MAIN, Reader
from simstudy.generators.datasets import Stacked
from simstudy.methods.naming import Naming
from simstudy.models.composed.families import Binomial, Exponential, Lognormal, Studies
from simstudy.models.composed.fitting import ROLE_DOMAINS, Fitting
from simstudy.models.composed.keys import reader_of
from simstudy.models.meta_analysis import COLUMN
from simstudy.phrases import counted, listed
from simstudy.realdata.admission import event_advice
from simstudy.realdata.observations import frame_of
from simstudy.realdata.regression.keys import Wishes, without_dot
from simstudy.realdata.subject import configure
from simstudy.spec.compose import Config
from simstudy.spec.keys import MAX_N


@dataclass(frozen=True, eq=False)
class Observed:
    """Stands for the generator of real data, which has only one data set to give."""

    data: Named
    code: Any  # the class of the family
    key: str = "real data"
    values: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    formula: str = ""

    def block_size(self, n: int) -> int:
        return 1

    def batches(self, *_: Any, **__: Any) -> Iterator[Stacked]:
        yield Stacked(np.zeros(1, int), self.data)


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionCell(Cell):
    surveyed: Fitting  # with the data's levels

    @cached_property
    def fitting(self) -> Fitting | None:
        """A function, or a batched estimator of a user's, gets the columns as they are."""
        reads = isinstance(self.estimator, FitsFormula) or self.estimator.maximises_likelihood
        return self.surveyed if reads else None

    @property
    def has_theory(self) -> bool:
        return bool(self.fitting and self.fitting.family)

    @cached_property
    def naming(self) -> Naming:
        return Naming(self.surveyed.names(), self.surveyed.names())


@dataclass(frozen=True, eq=False)
class Case:
    wishes: Wishes
    variables: Variables
    cell: RegressionCell
    data: Named  # the columns, as a batch of one
    prepared: Named
    sizes: Sequence[int]  # to simulate at besides the data's own, if the user named any

    @property
    def config(self) -> Config:
        return self.wishes.config

    @property
    def source(self) -> str:
        return self.variables.table.source

    @property
    def has_sampling_weights(self) -> bool:
        """A sandwich over rows takes any weights as such. One over groups needn't choose."""
        kinds = getattr(self.cell.estimator, "inference", None) or ()
        is_tried = "sandwich" in str(self.config.keys.get("remedies"))
        return ("sandwich" in kinds or is_tried) and not self.cell.surveyed.reader.group

    def study(self, changes: Mapping[str, Any], sizes: Sequence[int], **keys: Any) -> Plan:
        """The plan with these overrides in place of the model's that were given."""
        asked = self.wishes.request.overrides
        overrides = {k: v for k, v in asked.items() if not k.lower().startswith("model.")}
        overrides |= changes
        if "model.family" in changes:
            overrides["model.family"] = changes["model.family"] or asked["model.family"]
        config = configure(replace(self.wishes.request, overrides=overrides))
        arms = [replace(config.arms[0], n=sizes, has_usual_n=False)]
        return make_plan(replace(config, arms=arms, keys={**config.keys, **keys}))


@np.errstate(all="ignore")
def case_of(wishes: Wishes, source: Any, reading: Mapping[str, Any], sizes: Sequence[int]) -> Case:
    source = frame_of(source) if isinstance(source, Mapping) else source
    if not isinstance(source, str | PathLike | pd.DataFrame):
        raise InputError("A formula needs named columns: give a file, a DataFrame or a dict.")
    table = read_table(source, wishes.columns, **reading)
    own, roles = _own_fitting(wishes, table)
    estimator, resampling = wishes.method(roles)
    fitting = (estimator.fitting(own) if isinstance(estimator, FitsFormula) else None) or own
    if resampling:
        fitting = fitting.resampled_by(resampling.among(fitting.reader.group).cluster)

    variables = _variables(table, fitting.reader)
    columns = {name: column[None] for name, column in variables.columns.items()}
    reader = replace(fitting.reader, usual_roles=()).surveyed([columns], variables.declared)
    _check_levels(reader, variables)
    fitting = replace(fitting, reader=reader).with_levels(reader.levels)
    prepared = fitting.reader.prepared(columns)
    _check_values(fitting, prepared, variables.table, wishes)
    if fitting.family:
        known = dict(fitting.known) | wishes.known(fitting.model(), fitting.family)
        fitting = replace(fitting, known=known, reader=replace(reader, held=tuple(known)))
        fitting = fitting.with_levels(reader.levels)
    elif wishes.parameters or wishes.values["beta"] or wishes.values["known"]:
        raise InputError("This estimator can't hold a parameter. For a known term, use offset(…).")

    keys, data = wishes.config.keys, Named(**columns)
    cell = RegressionCell(
        Observed(data, type(fitting.family or fitting)),
        estimator,
        variables.n,
        replicates=1,
        seed=keys["seed"],
        level=keys["level"],
        keys={"model": "regression", "estimator": wishes.config.arms[0].estimators[0].label},
        real_data=True,
        aims=Aims(None, keys["null_value"], keys["hypotheses"] or {}),
        resampling=resampling,
        surroundings=wishes.config.code.ledger.surroundings(),
        surveyed=fitting,
    )
    run_apart(wishes.config, "Trying the model", partial(_check_cell, cell), [cell.generator.code])
    return Case(wishes, variables, cell, data, prepared, sizes)


def _own_fitting(wishes: Wishes, table: DataTable) -> tuple[Fitting, dict[str, Any]]:
    """The regression that the keys describe, and the roles with those that go without saying."""
    family, roles = wishes.family(), dict(wishes.roles)
    estimator, _ = wishes.method(roles)
    is_free = isinstance(estimator, FitsCoefficients)
    is_survival = isinstance(family, Exponential | Lognormal)
    if isinstance(estimator, FitsCoefficients):
        is_survival = "event" in estimator.usual_roles
    usual = [*(() if is_free else family.design), *(["event"] if is_survival else [])]
    spare = [name for name in table.columns if name and name not in wishes.columns]
    roles = {role: role for role in usual if role in spare} | roles
    if isinstance(family, Studies) and "variance" not in roles:
        if COLUMN not in spare:
            raise InputError("Name the column of the studies' known variances, as in variance=v.")
        roles["variance"] = COLUMN
    if isinstance(family, Binomial) and "trials" not in roles:  # as R's binomial is
        family = wishes.family("bernoulli")

    main = parse(without_dot(wishes.texts["formula"], ()))
    if main.response is None:
        raise InputError(f"formula needs a response, as in y ~ {main.text.lstrip('~ ')[:60]}.")
    named = (*main.response.value.columns, *(own for own in roles.values() if type(own) is str))
    taken = {table.position(name) for name in named}
    rest = [name for j, name in enumerate(table.columns) if name and j not in taken]
    formula, *others = (parse(without_dot(text, rest), key) for key, text in wishes.texts.items())
    parameters = [key.removeprefix("formulas.") for key in list(wishes.texts)[1:]]
    if is_free:
        if others or wishes.values.get("link"):
            raise InputError("This estimator fits no family, so it takes no link= or formulas=.")
        return Fitting(Reader({MAIN: formula})), roles
    own = {role: source for role, source in roles.items() if role in ROLE_DOMAINS}
    reader = reader_of(family, formula, dict(zip(parameters, others, strict=True)), own, "fit")
    return Fitting(reader, family), roles


def _variables(table: DataTable, reader: Reader) -> Variables:
    roles = {role: name for role, name in reader.roles.items() if isinstance(name, str)}
    factors = [reader.response, *reader.factors]
    quantities = [name for role, name in roles.items() if role in ROLE_DOMAINS]
    quantities += [] if reader.response.is_categorical else reader.response.value.columns
    groupings = [name for role, name in roles.items() if role not in ROLE_DOMAINS]
    groupings += [name for own in factors if own.is_categorical for name in own.value.columns]
    groupings += [group.column for group in reader.formulas[MAIN].groups]
    listed_levels = [level for factor in factors for level in factor.levels or ()]
    variables = variables_in(table, reader.columns, quantities, groupings, listed_levels)
    if variables.n > MAX_N:
        raise InputError(f"There are {variables.n:,} observations, and the limit is {MAX_N:,}.")
    for role in (role for role in roles if role in ROLE_DOMAINS):
        values = variables.columns[roles[role]]
        if values.dtype.kind == "U":
            raise InputError(f"{role}= needs numbers, but '{roles[role]}' holds '{values[0]}'.")
        advice = f"but {role}= must be {ROLE_DOMAINS[role]}"
        advice = event_advice(values) if role == "event" else advice
        _refuse(variables.table, ~ROLE_DOMAINS[role].holds(values), roles[role], values, advice)
    if "weights" in roles and not (kept := variables.columns[roles["weights"]] > 0).all():
        if not kept.any():
            raise InputError(f"Every weight in '{roles['weights']}' is 0.")
        note = f"Left out {counted(int((~kept).sum()), 'row')} of weight 0."
        return variables.select(kept, note)
    return variables


def _check_levels(reader: Reader, variables: Variables) -> None:
    columns = {name: column[None] for name, column in variables.columns.items()}
    for factor in (reader.response, *reader.factors):
        if factor.levels:
            values = factor.value(columns)[0]
            strange = ~np.logical_or.reduce([values == level for level in factor.levels])
            problem = "which is not among its levels"
            _refuse(variables.table, strange, factor.value.text[:40], values, problem)
    response = reader.response
    levels = reader.levels.get(response.name, ())
    column = response.value.columns[0]
    is_ordered = response.levels or column in variables.declared
    if reader.ordinal and not is_ordered and len(levels) > 2 and isinstance(levels[0], str):
        raise InputError(
            f"The response holds labels, whose order the data don't give. List them from the "
            f"lowest to the highest, as in C({column}, levels={list(levels)[:8]})."
        )


def _check_values(fitting: Fitting, prepared: Named, table: DataTable, wishes: Wishes) -> None:
    response, y = fitting.reader.response.name, prepared.y[0]
    for name, [values] in vars(prepared).items():
        if values.dtype.kind == "f":
            label = response if name == "y" else name.removeprefix(array_name(""))
            table.refuse(~np.isfinite(values), f"{label} is not a finite number")
    if fitting.family and (support := fitting.family.support):
        name = str(wishes.values["family"])
        advice = f"but family={name} needs {support}"
        if name.lower() == "binomial" and "trials" not in vars(prepared):
            advice += ", or the numbers of trials in trials="
        _refuse(table, ~support.holds(y), response, y, advice)
    if "trials" in vars(prepared):
        _refuse(table, y > prepared.trials[0], response, y, "which is above its number of trials")


def _refuse(table: DataTable, bad: Array, name: str, values: Array, problem: str) -> None:
    if bad.any():
        value = values[bad.argmax()]
        shown = f"'{value}'" if isinstance(value, str) else short(float(value), 12)
        table.refuse(bad, f"'{name}' is {shown}, {problem}")


def _check_cell(cell: Cell) -> None:
    names: Sequence[str] = cell.naming.names
    if isinstance(cell.aims.null_value, Mapping):
        for name in (name for name in cell.aims.null_value if name not in names):
            raise InputError(unknown_name("term in null_value", name, names))
    if reason := refusal_of(cell):
        raise InputError(f"estimator={cell.keys['estimator']}: {reason.rstrip('.')}.")
    if cell.aims.hypotheses and cell.fitting is None:
        raise InputError(f"A function makes its own tests, not {listed(cell.aims.hypotheses)}.")
    # A study may leave out a test that one of its estimators lacks the terms for. A fit may not.
    method_of(cell).offer(replace(cell.question(), hypotheses=cell.aims.hypotheses))
