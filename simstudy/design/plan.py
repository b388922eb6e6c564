"""Expanding a study to its cells, each built and so validated before any work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from simstudy.arrays import Named
from simstudy.design.apart import run_apart
from simstudy.design.fixed import DesignFile, at_fixed_design, read_design
from simstudy.design.paper import check_goal, check_tables
from simstudy.design.planned import Plan, Setting
from simstudy.design.regression import regression_scenario, sized_by, with_family
from simstudy.design.search import Grid, Search, search_of
from simstudy.design.vetting import refusals_of
from simstudy.engine.cell import Aims, Cell
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.base import Estimator
from simstudy.estimators.catalogue import build_estimator, builtin_estimator
from simstudy.estimators.formula import FitsFormula
from simstudy.generators.base import Generator
from simstudy.generators.function import FunctionGenerator
from simstudy.generators.model import ModelGenerator
from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario, build_scenario
from simstudy.methods.bootstrap import Resampling, apart_from_resampling
from simstudy.models.base import Model
from simstudy.models.catalogue import builtin_model
from simstudy.models.meta_analysis import MetaAnalysis
from simstudy.models.regression import Regression
from simstudy.spec.arms import Arm
from simstudy.spec.code import is_code
from simstudy.spec.compose import DESIGN_FILE, Config
from simstudy.spec.options import Option, shown
from simstudy.spec.problems import Problems, first_few


def make_plan(config: Config, problems: Problems | None = None, is_vetted: bool = False) -> Plan:
    """If it `is_vetted`, every pairing of a model and an estimator is known to make sense."""
    with config.code.running():
        plan = _expanded(config, problems or Problems(), is_vetted)
    ledger, recipes = config.code.ledger, {}
    for cell in plan.cells:
        recipe = ledger.recipe(*cell.made_from())
        surroundings = ledger.surroundings(recipe)
        recipes[replace(cell, surroundings=surroundings) if surroundings else cell] = recipe
    used = (code for job in plan.probes for code in job.code)
    own = {id(thing): thing for thing in used if ledger.code_of(thing)}
    probes_recipe = ledger.recipe({}, own.values()) if own else None
    return replace(plan, cells=list(recipes), recipes=recipes, probes_recipe=probes_recipe)


def _expanded(config: Config, problems: Problems, is_vetted: bool) -> Plan:
    keys, copies, design = config.keys, {}, None
    if keys["design"]:
        design = read_design(Path(keys["design"]))
        copies[DESIGN_FILE] = design.content
        config = sized_by(design, config)
    models = _Models(config, design)
    search = search_of(config)
    settings = _settings(config, models, search, problems)
    estimators = {id(arm): dict(methods_of(arm, config, problems)) for arm in config.arms}
    labels = {label: None for arm in estimators.values() for label in arm}
    if keys["reference"] and keys["reference"] not in labels and not problems:
        problems.add(unknown_name("reference", keys["reference"], labels))
    problems.raise_any()

    aims, pairings, trails = _aims(config), [], {}
    for setting in settings:
        methods = estimators[id(setting.arm)]
        for label, n, replicates, trail in search.cells(setting, methods):
            method = methods[label]
            cell = Cell(
                keys={"model": None, "estimator": label, "n": n} | dict(setting.keys),
                generator=at_fixed_design(setting.generator, n or 1, keys["seed"]),
                assumed=models.assumed_by(method, setting),
                estimator=method.estimator,
                n=n or 1,
                replicates=replicates,
                seed=keys["seed"],
                level=keys["level"],
                aims=aims,
                resampling=method.resampling,
            )
            pairings.append(cell)
            trails[tuple(cell.keys.values())] = trail
    classes = (code for cell in pairings for code in cell.code if isinstance(code, type))
    vet, refusals = partial(refusals_of, pairings, aims), [""] * len(pairings)
    if not is_vetted:
        refusals = run_apart(config, "Trying the model", vet, classes)
    skipped = dict.fromkeys(filter(None, refusals))
    cells: dict[tuple[Any, ...], Cell] = {}
    for cell in (cell for cell, refusal in zip(pairings, refusals, strict=True) if not refusal):
        if cells.setdefault(tuple(cell.keys.values()), cell).estimator != cell.estimator:
            label = cell.keys["estimator"]
            problems.add(f"Two estimators are called '{label}'. Label them in `estimators`.")
    if skipped and not cells:
        raise InputError(*first_few(list(skipped)))
    problems.raise_any()
    plan = Plan(config, settings, list(cells.values()), list(skipped), config.code.copies | copies)
    if any(keys[key] is not None for key in ("probes", "claims", "figures")):
        from simstudy.design.experiment import with_experiment  # most studies needn't load probes

        plan = with_experiment(plan)
    if isinstance(search, Search):
        check_goal(plan := replace(plan, trails=trails), search.goal)
    if keys["tables"] is not None:
        check_tables(plan)
    return plan


@dataclass(frozen=True)
class _Method:
    """An estimator, with its own choice of a model to fit if it has one."""

    estimator: Estimator
    assume: Option | None
    changes: Mapping[str, Any]
    resampling: Resampling | None


@dataclass(frozen=True)
class _Models:
    config: Config
    design: DesignFile | None
    built: dict[tuple[str, str], Model] = field(default_factory=dict)

    def generator(self, option: Option, values: Mapping[str, Any]) -> Generator:
        code = self._code(option)
        if isinstance(code, type):
            return ModelGenerator(self._scenario(option, values, "model"))
        if self.design:
            raise InputError("design= holds a Model's covariates fixed. A function draws its own.")
        return FunctionGenerator(code, values)

    def assumed(self, option: Option, values: Mapping[str, Any], prefix: str) -> Scenario:
        code = self._code(option)
        if not (isinstance(code, type) and issubclass(code, Model)) or code.logpdf is Model.logpdf:
            raise InputError(f"{prefix} needs a Model with `logpdf`, and {option.label} has none.")
        return self._scenario(option, values, prefix)

    def assumed_by(self, method: _Method, setting: Setting) -> Scenario | None:
        """Without a name, an estimator's `assume` changes what would otherwise be fitted."""
        if method.assume is None:
            return setting.assumed
        option, values = method.assume, dict(method.changes)
        if not option.name:
            study = setting.arm.assume
            is_named = study is not None and bool(study.name)
            option = study if study and is_named else setting.arm.model
            values = {**({} if is_named else setting.values), **setting.changes, **values}
        return self.assumed(option, values, "estimator.assume")

    def _code(self, option: Option) -> Any:
        name = option.name
        return self.config.code.load(name) if is_code(name) else builtin_model(name)

    def _scenario(self, option: Option, values: Mapping[str, Any], prefix: str) -> Scenario:
        if self._code(option) in (Regression, MetaAnalysis):
            return regression_scenario(option, values, self.config.code, self.design)
        scenario = build_scenario(self._code(option), values, prefix=prefix)
        # Cells that differ only in true values share a model, which is then compiled once.
        if not is_code(option.name):  # a user's may keep what it read for one cell
            key = option.name, repr(scenario.model.settings())
            scenario = replace(scenario, model=self.built.setdefault(key, scenario.model))
        if not self.design:
            return scenario
        design = self.design.arrays()
        check = partial(_check_design, scenario, design)
        run_apart(self.config, "Trying the design", check, [type(scenario.model)])
        return replace(scenario, design=design)


def _aims(config: Config) -> Aims:
    keys = config.keys
    estimands = {
        name: config.code.load(source) if isinstance(source, str) and is_code(source) else source
        for name, source in (keys["estimands"] or {}).items()
    }
    return Aims(estimands or None, keys["null_value"], keys["hypotheses"] or {})


def _settings(
    config: Config, models: _Models, search: Grid | Search, problems: Problems
) -> list[Setting]:
    built = []
    labels = _model_labels(config)
    for arm in config.arms:
        for values, changes, name in search.settings(arm):
            with problems.gathering():
                generator, assumed = models.generator(arm.model, values), None
                keys = {"model": labels[arm.model.name], "scenario": arm.label or None}
                if arm.assume:
                    named = bool(arm.assume.name)
                    fitted = arm.assume if named else arm.model
                    assumed = models.assumed(
                        fitted, changes if named else values | changes, "assume"
                    )
                    keys["assume"] = labels[fitted.name]
                keys |= (
                    {"assume": keys.get("assume")}
                    | _flat("model", values)
                    | _flat("assume", changes)
                )
                built.append(Setting(arm, keys, generator, assumed, values, changes, name))
    swept = _swept([setting.keys for setting in built])
    return [replace(s, keys={key: s.keys.get(key) for key in swept}) for s in built]


def _check_design(scenario: Scenario, design: Named) -> None:
    model = scenario.model
    if not (model.offers("sample_given") and set(vars(design)) <= set(model.design)):
        raise InputError(
            f"design gives {', '.join(vars(design))}, but {type(model).__name__} can hold fixed: "
            f"{', '.join(model.design) or 'nothing'}."
        )
    drawn = vars(pilot(scenario, (1, 2)))
    for name, array in vars(design).items():
        if array.shape[1:] != drawn[name].shape[2:]:
            needed = f"{drawn[name][0, 0].size}" if drawn[name].ndim > 2 else f"one, called {name}"
            raise InputError(
                f"design has {array[0].size} columns of {name}, and {type(model).__name__} needs "
                f"{needed}. Numbered columns are {name}0, {name}1, …"
            )


def _model_labels(config: Config) -> dict[str, str]:
    """Each class by its short name, unless two share it."""
    options = [option for arm in config.arms for option in (arm.model, arm.assume) if option]
    labels = {option.name: option.label for option in options}
    shorts = list(labels.values())
    return {
        name: label
        if shorts.count(label) == 1
        else config.code.stored_name(name).removeprefix("code/")
        for name, label in labels.items()
    }


def _swept(rows: list[Mapping[str, Any]]) -> list[str]:
    """The keys that it takes to tell the settings apart."""
    first: dict[tuple[Any, ...], Any] = {}
    swept = {"model"}
    for row in rows:
        for key, value in row.items():
            owner = row["assume"] if key.startswith("assume.") else None
            if first.setdefault((row["model"], row["scenario"], owner, key), value) != value:
                swept.add(key)
        if row["scenario"]:
            swept.add("scenario")
    # A key that only some settings of one model have, as in `model.params`, tells them apart too.
    shapes: dict[tuple[Any, ...], set[str]] = {}
    for row in rows:
        swept |= shapes.setdefault((row["model"], row["scenario"], row["assume"]), set(row)) ^ set(
            row
        )
    return [key for key in {key: None for row in rows for key in row} if key in swept]


def _flat(prefix: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {
            k: v for key, item in value.items() for k, v in _flat(f"{prefix}.{key}", item).items()
        }
    return {prefix: shown(value) if isinstance(value, list | str) else value}


def methods_of(arm: Arm, config: Config, problems: Problems) -> Iterator[tuple[str, _Method]]:
    for option in arm.estimators:
        name = option.name
        method = config.code.load(name) if is_code(name) else builtin_estimator(name)
        for label, values, changes in option.variants():
            with problems.gathering():
                settings, resampling = apart_from_resampling(method, values)
                if isinstance(method, type) and issubclass(method, FitsFormula):
                    settings = with_family(settings, config.code)
                estimator = build_estimator(method, settings)
                yield label, _Method(estimator, option.assume, changes, resampling)
