"""report.html: one file that needs no network and no scripts."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.analysis.factors import factors_of
from simstudy.analysis.findings import Findings
from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.analysis.wording import short
from simstudy.invocation import Reopening, shell_command
from simstudy.phrases import counted, key_text, listed
from simstudy.report import comparison, design, experiment, factors, solutions, tables
from simstudy.report.answers import answers, partial_notice, tally
from simstudy.report.chosen import ChosenTable
from simstudy.report.mathml import mathml
from simstudy.report.picture import Picture
from simstudy.report.side_by_side import is_the_whole_story, side_by_side

# Past these the page points to the CSV files, so that it stays quick to open.
MOST_SERIES = 200
MOST_SERIES_IN_OVERVIEW = 20
MOST_CELLS = 500
MOST_CELLS_IN_DETAIL = 50
MOST_MESSAGES = 20
OF_RIVALS = ("methods", "rejection", "size")


def render_page(
    analysis: Analysis,
    findings: Findings,
    pictures: Sequence[Picture],
    chosen: Mapping[str, ChosenTable],
    config: Mapping[str, Any],
    manifest: Mapping[str, Any],
) -> str:
    """Listed figures go with the claims; of the usual ones the first goes with the verdicts.

    The same input gives the same bytes.
    """
    place = Reopening.of(".", manifest)
    fitted = [cell.record.keys for cell in analysis.cells if analysis.is_simulated]
    probed = [record.keys for record in findings.probes]
    models = dict.fromkeys(key_text(keys["model"]) for keys in (*fitted, *probed))
    usual = [] if findings.figures else pictures
    of_factors = [picture for picture in usual if picture.name.startswith("factors")]
    usual = [picture for picture in usual if picture not in of_factors]
    return _render(
        "report.html",
        **_claims(analysis, findings),
        **(_results(analysis, findings) if analysis.cells else {}),
        title=config.get("title") or listed(models) or "Simulation study",
        chosen=chosen,
        most_rows=MOST_CELLS,
        config=config,
        manifest=manifest,
        place=place,
        rerun=shell_command(["experiment=./config.yaml"], place.runs_code),
        probes=experiment.probe_descriptions(findings),
        own_pictures=pictures if findings.figures else [],
        factor_pictures={picture.name: picture for picture in of_factors},
        pictures=usual,
        # Whether the first figure stands with the comparison, and not with the verdicts.
        shows_rivals=analysis.compares and any(p.name in OF_RIVALS for p in usual[:1]),
    )


def _results(analysis: Analysis, findings: Findings) -> dict[str, Any]:
    in_order, own = analysis.cells_by_series, findings.own.names
    cells, detailed = in_order[:MOST_CELLS], in_order[:MOST_CELLS_IN_DETAIL]
    standings = Standings(analysis)
    return dict(
        **_answer(analysis, findings, MOST_SERIES, MOST_CELLS),
        factors={} if findings.solutions else factors.by_topic(factors_of(standings)),
        most_topics=factors.MOST_TOPICS,
        aims=design.aims(standings),
        models=design.models(analysis) if analysis.is_simulated else [],
        sizes=design.sizes(analysis),
        estimators=design.estimators(analysis),
        estimands=design.estimands_table(analysis, MOST_SERIES),
        meanings=design.measures(analysis, own),
        bands=design.bands(analysis),
        share_mcse=design.share_mcse(analysis),
        shown=len(cells),
        shown_in_detail=len(detailed),
        most_messages=MOST_MESSAGES,
        overview=tables.verdict_table(analysis, MOST_SERIES_IN_OVERVIEW),
        statuses=tables.status_table(analysis, cells),
        main=tables.main_table(analysis, cells, own),
        comparisons=tables.comparisons_table(analysis, cells),
        checks=tables.checks_table(analysis, detailed),
        measures=tables.measures_table(analysis, detailed),
    )


def render_fragment(analysis: Analysis, findings: Findings, place: Reopening) -> str:
    """The claims, the comparison, the verdicts and the main table, for a notebook."""
    context = _claims(analysis, findings)
    if cells := analysis.cells_by_series[:MOST_CELLS_IN_DETAIL]:
        context |= _answer(analysis, findings, 8, MOST_CELLS_IN_DETAIL)
        context |= {"main": tables.main_table(analysis, cells, findings.own.names)}
        context |= {"shown": len(cells), "most_messages": 5}
    return _render("notebook.html", **context, place=place)


def figure_names(page: str) -> list[str]:
    """The figures that a rendered page shows."""
    return re.findall(r'<figure id="figure-([\w-]+)">', page)


def _claims(analysis: Analysis, findings: Findings) -> dict[str, Any]:
    return {
        "analysis": analysis,
        "findings": findings,
        "solutions": solutions.statements(findings.solutions, analysis, MOST_SERIES),
        "claims": experiment.claim_statements(findings),
        "notices": experiment.notices(findings),
    }


def _answer(analysis: Analysis, findings: Findings, series: int, rows: int) -> dict[str, Any]:
    """With at most so many series in words, and about so many rows side by side."""
    standings = Standings(analysis)
    return {
        "subject": design.subject(analysis),
        "partial": partial_notice(analysis),
        "standings": comparison.statements(standings),
        "side_by_side": side_by_side(standings, findings.own.names, rows)
        if analysis.compares
        else None,
        "only_compares": is_the_whole_story(analysis) and not findings.solutions,
        "tally": tally(analysis),
        "answers": answers(analysis, series),
        "failures": design.failures(analysis),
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
