"""report.html: one file that needs no network and no scripts."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.analysis.findings import Findings
from simstudy.analysis.grid import Analysis
from simstudy.analysis.wording import counted, key_text, listed, short
from simstudy.report import design, experiment, tables
from simstudy.report.answers import answers, partial_notice, tally
from simstudy.report.mathml import mathml
from simstudy.report.picture import Picture

# Past these the page points to the CSV files, so that it stays quick to open.
MOST_SERIES = 200
MOST_SERIES_IN_OVERVIEW = 20
MOST_CELLS = 500
MOST_CELLS_IN_DETAIL = 50
MOST_MESSAGES = 20


def render_page(
    analysis: Analysis,
    findings: Findings,
    pictures: Sequence[Picture],
    config: Mapping[str, Any],
    manifest: Mapping[str, Any],
) -> str:
    """Listed figures go with the claims; of the usual ones the first goes with the verdicts.

    The same input gives the same bytes.
    """
    fitted = [cell.record.keys for cell in analysis.cells if analysis.has_model]
    probed = [record.keys for record in findings.probes]
    models = dict.fromkeys(key_text(keys["model"]) for keys in (*fitted, *probed))
    return _render(
        "report.html",
        **_claims(analysis, findings),
        **(_results(analysis) if analysis.cells else {}),
        title=config.get("title") or listed(models) or "Simulation study",
        config=config,
        manifest=manifest,
        runs_code=bool(manifest.get("code_origins")),
        probes=experiment.probe_descriptions(findings),
        own_pictures=pictures if findings.figures else [],
        pictures=[] if findings.figures else pictures,
    )


def _results(analysis: Analysis) -> dict[str, Any]:
    in_order = analysis.cells_by_series
    cells, detailed = in_order[:MOST_CELLS], in_order[:MOST_CELLS_IN_DETAIL]
    return dict(
        **_answer(analysis, MOST_SERIES),
        models=design.models(analysis) if analysis.has_model else [],
        estimators=design.estimators(analysis),
        estimands=design.estimands_table(analysis, MOST_SERIES),
        coverage_mcse=design.coverage_mcse(analysis),
        level=short(100 * analysis.cells[0].record.level),
        shown=len(cells),
        shown_in_detail=len(detailed),
        messages=analysis.messages.most_common(MOST_MESSAGES),
        overview=tables.verdict_table(analysis, MOST_SERIES_IN_OVERVIEW),
        statuses=tables.status_table(analysis, cells),
        main=tables.main_table(analysis, cells),
        comparisons=tables.comparisons_table(analysis, cells),
        checks=tables.checks_table(analysis, detailed),
        measures=tables.measures_table(analysis, detailed),
    )


def render_fragment(analysis: Analysis, findings: Findings, folder: str, runs_code: bool) -> str:
    """The claims, the verdicts and the main table, for a notebook."""
    context = _claims(analysis, findings)
    if cells := analysis.cells_by_series[:MOST_CELLS_IN_DETAIL]:
        context |= _answer(analysis, 8)
        context |= {"main": tables.main_table(analysis, cells), "shown": len(cells)}
    return _render("notebook.html", **context, at=folder, runs_code=runs_code)


def figure_names(page: str) -> list[str]:
    """The figures that a rendered page shows."""
    return re.findall(r'<figure id="figure-([\w-]+)">', page)


def _claims(analysis: Analysis, findings: Findings) -> dict[str, Any]:
    return {
        "analysis": analysis,
        "findings": findings,
        "claims": experiment.claim_statements(findings),
        "notices": experiment.notices(findings),
    }


def _answer(analysis: Analysis, most: int) -> dict[str, Any]:
    return {
        "subject": design.subject(analysis),
        "partial": partial_notice(analysis),
        "tally": tally(analysis),
        "answers": answers(analysis, most),
    }


def _render(template: str, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("simstudy.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        mathml=mathml, counted=counted, short=short, base64=lambda data: b64encode(data).decode()
    )
    return environment.get_template(template).render(context)
