"""What is tried before a study: whether each pairing makes sense, and each model is sound."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from simstudy.design.apart import run_apart
from simstudy.design.planned import Plan
from simstudy.engine.cell import Aims, Cell
from simstudy.engine.refusals import refusal_of
from simstudy.errors import InputError, StudyError, unknown_name
from simstudy.estimators.catalogue import builtin_estimator
from simstudy.generators.model import with_density
from simstudy.generators.scenario import Scenario
from simstudy.records import WHOLE_VECTOR
from simstudy.spec.locations import option_files
from simstudy.theory.terms import has_terms


def refusals_of(cells: Sequence[Cell], aims: Aims) -> list[str]:
    """Why each cell makes no sense, or nothing. Finding out takes some draws from its model."""
    refusals, distinct = [], set[str]()
    for cell in cells:
        reason = refusal_of(cell)
        refusals.append(_refusal(cell, reason, advise=len(distinct) < 100) if reason else "")
        distinct.add(refusals[-1])
    if kept := [cell for cell, refusal in zip(cells, refusals, strict=True) if not refusal]:
        _check_null_values(aims, kept)
        _check_hypotheses(aims, kept)
    return refusals


def _refusal(cell: Cell, reason: str, advise: bool) -> str:
    message = (
        f"model={cell.keys['model']} estimator={cell.keys['estimator']}: {reason.rstrip('.')}."
    )
    usable = []
    for name in option_files("estimator") if advise else ():
        with suppress(InputError):  # as from cox, for a formula that has only an intercept
            if not refusal_of(replace(cell, estimator=builtin_estimator(name)())):
                usable.append(name)
    return f"{message} These apply: {', '.join(usable)}." if usable else message


def _check_null_values(aims: Aims, cells: Iterable[Cell]) -> None:
    """A name need suit only one of a study's cells."""
    if isinstance(aims.null_value, Mapping):
        terms = [term for own in aims.hypotheses.values() for term in own]
        names = {*terms, WHOLE_VECTOR, *(name for cell in cells for name in cell.naming.names)}
        if unknown := [name for name in aims.null_value if name not in names]:
            raise InputError(unknown_name("estimand in null_value", unknown[0], sorted(names)))


def _check_hypotheses(aims: Aims, cells: Sequence[Cell]) -> None:
    """A formula may leave a hypothesis's terms out, but not all the study's formulas."""
    for label in aims.hypotheses.keys() - {label for cell in cells for label in cell.hypotheses}:
        fittings = [cell.fitting for cell in cells if cell.fitting]
        names = [name for fitting in fittings for name in fitting.names()]
        terms = aims.hypotheses[label]
        absent = [term for term in terms if not any(has_terms(f, [term]) for f in fittings)]
        raise InputError(unknown_name(f"term in hypotheses.{label}", (absent or terms)[0], names))


def check_users_models(plan: Plan) -> None:
    """Before a study, so that a faulty model isn't reported as a failing theorem."""
    unchecked = unchecked_in(plan)
    models = [kind for own in unchecked for kind in own[0].model.classes()]
    run_apart(plan.config, "Checking the model", partial(refuse_faulty, unchecked), models)


def unchecked_in(plan: Plan) -> list[list[Scenario]]:
    """The scenarios of each of the user's models, and of each family of theirs that draws."""
    given = [with_density(setting.generator) for setting in plan.settings]
    given += [setting.assumed for setting in plan.settings] + [cell.assumed for cell in plan.cells]
    scenarios: dict[tuple[type, ...], list[Scenario]] = {}
    for scenario in dict.fromkeys(filter(None, given)):
        scenarios.setdefault(scenario.model.classes(), []).append(scenario)

    def is_unchecked_family(kind: type) -> bool:
        is_users = plan.config.code.ledger.code_of(kind) is not None
        return is_users and "checked" not in vars(kind).get("guarantees", ())

    drawing = {law.model.classes() for law in given[: len(plan.settings)] if law}
    return [
        own
        for classes, own in scenarios.items()
        if not own[0].model.guaranteed("checked")
        or (classes in drawing and any(map(is_unchecked_family, classes[1:])))
    ]


def refuse_faulty(models: Sequence[Sequence[Scenario]]) -> None:
    for alike in models:
        from simstudy.conformance.suite import check_scenario  # most studies have nothing to check

        # A fault can hide at one value, as a rate taken for a scale does at 1.
        for index in sorted({0, len(alike) // 2, len(alike) - 1}):
            findings = check_scenario(alike[index], quick=True)
            failures = [f"  {finding}" for finding in findings if not finding.passed]
            if failures:
                model_name = alike[index].model.classes()[-1].__name__
                heading = f"The model {model_name} fails its checks, so nothing was fitted:"
                raise StudyError("\n".join([heading, *failures]))
