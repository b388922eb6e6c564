"""`fit … replicates=`: an ordinary study in the fit's folder, of data drawn from the fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from simstudy.analysis.remedies import USUAL, differing
from simstudy.commands.arguments import shown_path
from simstudy.commands.conduct import complete, describe_cells
from simstudy.commands.publishing import publish
from simstudy.commands.remedies import try_remedies
from simstudy.commands.storing import store_plan
from simstudy.design.apart import machines_of
from simstudy.design.planned import Plan
from simstudy.design.remedies import Wanted
from simstudy.design.vetting import check_users_models
from simstudy.realdata.regression import mimic
from simstudy.realdata.regression.case import Case
from simstudy.realdata.remedies import candidates, remedy_lines, with_remedies
from simstudy.realdata.result import Fit
from simstudy.realdata.sequel import Sequel, sequel_of
from simstudy.realdata.subject import Subject
from simstudy.realdata.trust import next_size, trust_lines
from simstudy.realdata.words import BLANK
from simstudy.records import CellRecord
from simstudy.report.terminal import wrapped
from simstudy.spec.compose import DESIGN_FILE
from simstudy.store.files import write_atomically
from simstudy.store.folder import StudyFolder
from simstudy.store.manifest import first_manifest
from simstudy.store.ranges import cell_id
from simstudy.study import Study


def follow_up(
    subject: Subject | Case, result: Fit, wanted: Wanted, command: str, tell: Callable[..., None]
) -> None:
    """Remedies are tried at the data's own n alone."""
    assert result.path is not None
    path, report, ask = result.path, subject.config.keys["report"], result.examiner.ask
    sequel = ask(mimic.sequel_of) if isinstance(subject, Case) else ask(sequel_of)
    tell(BLANK, *wrapped(sequel.statement), BLANK)
    manifest = first_manifest(command)
    plan, records, study = _simulate(subject, sequel, path, manifest)
    tell(*trust_lines(study.analysis, sequel.n), BLANK)

    [own] = (cell for cell in study.analysis.cells if cell.n == sequel.n)
    checks = [check for check in USUAL if wanted and differing(own, check)]
    if fits := ask(partial(candidates, checks, wanted, next(iter(own.record.kinds), ""))):
        notice = f"Trying {', '.join(fits)}, which may take minutes. remedies=false skips that."
        tell(*wrapped(notice), BLANK)
        plan = _with_keys(plan, remedies=list(fits))
        store_plan(path, plan, records, manifest)
        try_remedies(path, plan, machines_of(plan.config), lambda cell: cell.n == sequel.n)
    if fits or report:
        study = publish(StudyFolder(path), report, machines_of(plan.config))
    result.study = study
    place = path / "report.html" if report else path
    tell((f"Bias, variance and the rest: {shown_path(place)}", ""))
    for remedied in result.study.findings.remedies:
        result.table = with_remedies(result.table, remedied, fits)
        result.write_tables(path)
        tell(BLANK, *remedy_lines(result.table, remedied, fits))


def _simulate(
    subject: Subject | Case, sequel: Sequel, path: Path, manifest: dict[str, Any]
) -> tuple[Plan, Sequence[CellRecord], Study]:
    """The study grows by one size at a time."""
    title = subject.config.keys["title"] or f"Simulated from the fit to {subject.source}"
    keys = {"title": title, "statement": sequel.statement, "remedies": False}
    if sequel.design:
        write_atomically(path / DESIGN_FILE, sequel.design)
        keys["design"] = str(path / DESIGN_FILE)
    sizes = sorted({sequel.n, *subject.sizes})
    records: Sequence[CellRecord] = []
    while True:
        plan = subject.study(sequel.values, sizes, **keys)
        if isinstance(subject, Case) and not records:  # only now does its family have to draw
            check_users_models(plan)
        records = describe_cells(plan, {cell_id(record.keys): record for record in records})
        store_plan(path, plan, records, manifest)
        study = complete(path, _with_keys(plan, report=False), records)
        if subject.sizes or not (larger := next_size(study.analysis)):
            return plan, records, study
        sizes.append(larger)


def _with_keys(plan: Plan, **keys: Any) -> Plan:
    return replace(plan, config=replace(plan.config, keys={**plan.config.keys, **keys}))
