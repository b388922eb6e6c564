"""report.html: one file that needs no network and no scripts."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.analysis.grid import Analysis
from simstudy.analysis.wording import counted, listed, short
from simstudy.report import design, tables
from simstudy.report.answers import answers, partial_notice, tally
from simstudy.report.mathml import mathml
from simstudy.report.picture import Picture

# Past these the page points to the CSV files, so that it stays quick to open.
MOST_SERIES = 200
MOST_CELLS = 500
MOST_CELLS_IN_DETAIL = 50
MOST_MESSAGES = 20


def render_page(
    analysis: Analysis,
    pictures: Sequence[Picture],
    config: Mapping[str, Any],
    manifest: Mapping[str, Any],
) -> str:
    """The first picture goes with the verdicts. The same input gives the same bytes."""
    in_order = analysis.cells_by_series
    cells, detailed = in_order[:MOST_CELLS], in_order[:MOST_CELLS_IN_DETAIL]
    models = design.models(analysis) if analysis.has_model else []
    return _render(
        "report.html",
        **_answer(analysis, MOST_SERIES),
        title=config.get("title") or listed(model.name for model in models) or "Simulation study",
        config=config,
        manifest=manifest,
        pictures=pictures,
        models=models,
        estimators=design.estimators(analysis),
        estimands=design.estimands_table(analysis, MOST_SERIES),
        coverage_mcse=design.coverage_mcse(analysis),
        level=short(100 * analysis.cells[0].record.level),
        shown=len(cells),
        shown_in_detail=len(detailed),
        messages=analysis.messages.most_common(MOST_MESSAGES),
        statuses=tables.status_table(analysis, cells),
        main=tables.main_table(analysis, cells),
        comparisons=tables.comparisons_table(analysis, cells),
        checks=tables.checks_table(analysis, detailed),
        measures=tables.measures_table(analysis, detailed),
    )


def render_fragment(analysis: Analysis, folder: str) -> str:
    """The verdicts and the main table, for a notebook."""
    cells = analysis.cells_by_series[:MOST_CELLS_IN_DETAIL]
    main = tables.main_table(analysis, cells)
    return _render("notebook.html", **_answer(analysis, 8), main=main, shown=len(cells), at=folder)


def figure_names(page: str) -> list[str]:
    """The figures that a rendered page shows."""
    return re.findall(r'<figure id="figure-([\w-]+)">', page)


def _answer(analysis: Analysis, most: int) -> dict[str, Any]:
    return {
        "analysis": analysis,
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
