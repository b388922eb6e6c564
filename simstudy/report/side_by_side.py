"""The table of a comparison: each setting's methods, one under the other."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from simstudy.analysis.checks import Level
from simstudy.analysis.contests import BETTER, Contest, Entry
from simstudy.analysis.grid import Analysis
from simstudy.analysis.standings import Standings
from simstudy.analysis.wording import NO_VALUE, with_mcse
from simstudy.report import tables
from simstudy.report.table import Table
from simstudy.report.tables import MAIN_MEASURES

OF_ESTIMATES = ("bias", "emp_se", "model_se", "rmse")
OF_KINDS = ("coverage", "width", "rejection_rate")
BEST = "*"
LEVEL_MARKS = {Level.EXCEEDED: "!", Level.DOUBTFUL: "?", Level.CONSERVATIVE: "c"}
MEANINGS = {
    BEST: "the best, and those within paired Monte Carlo error of it",
    "!": "a method that does not keep its level",
    "?": "a method that probably doesn't keep its level",
    "c": "a conservative method",
}


def is_the_whole_story(analysis: Analysis) -> bool:
    """Whether the study compares methods, and has no law to judge them by."""
    return analysis.compares and analysis.is_simulated and not analysis.has_theory


def headline_table(analysis: Analysis, own: Iterable[str]) -> Table:
    """The one for table.tex and table.md."""
    if is_the_whole_story(analysis):
        return side_by_side(Standings(analysis), own)
    table = tables.main_table(analysis, analysis.cells_by_series, own)
    return replace(table, note=f"Monte Carlo SEs are in parentheses. {table.note}".strip())


def side_by_side(standings: Standings, own: Iterable[str], most: int | None = None) -> Table:
    keys = {
        k: title for k, title in tables.key_titles(standings.analysis).items() if k != "estimator"
    }
    every = rows(standings, own)
    shown = every[:most]

    def setting(contest: Contest) -> list[str]:
        topic = [contest.topic] if standings.has_many_topics else []
        return [*(tables.key_cell(contest.keys.get(name)) for name in keys), *topic]

    titles = [*keys.values(), *(["Parameter"] if standings.has_many_topics else [])]
    text = note(standings, [row for _, row in shown])
    if len(shown) < len(every):
        text += (
            f" These are the first {len(shown)} of {len(every):,} rows; summary.csv has them all."
        )
    body = [[*setting(contest), *row.values()] for contest, row in shown]
    return Table([*titles, *every[0][1]], body, len(titles) + 1, text, grouped=len(titles))


def rows(standings: Standings, own: Iterable[str]) -> list[tuple[Contest, dict[str, str]]]:
    """For each method in each contest, its texts by title. An empty column is left out."""
    analysis = standings.analysis
    names = [*OF_ESTIMATES, *(OF_KINDS if standings.is_about_tests else OF_KINDS[:-1])]
    titles = {name: MAIN_MEASURES[name] for name in names} | tables.further_measures(analysis, own)
    found = []
    for contest in standings.contests:
        rankings = {name: standings.ranking(contest, name) for name in BETTER}
        best = {name: r.best for name, r in rankings.items() if r and r.has_a_winner}
        for entry in contest.entries:
            texts = {
                title: _value(standings, entry, name, entry in best.get(name, ()))
                for name, title in titles.items()
            }
            failed = f"{entry.cell.failed[entry.estimand.name]:,}"
            found.append((contest, {"Method": standings.method(entry), **texts, "Failed": failed}))
    empty = {t for t in found[0][1] if all(row[t] in (NO_VALUE, "0") for _, row in found)}
    return [
        (c, {t: text for t, text in row.items() if t not in empty - {"Method"}}) for c, row in found
    ]


def note(standings: Standings, shown: Sequence[Mapping[str, str]]) -> str:
    values = [text for row in shown for title, text in row.items() if title != "Method"]
    marks = [
        f"{mark} marks {meaning}"
        for mark, meaning in MEANINGS.items()
        if any(text.startswith(f"{mark} ") for text in values)
    ]
    analysis = standings.analysis
    legend = "; ".join(["Monte Carlo SEs are in parentheses", *marks])
    return f"{legend}. {tables.pseudo_true_note(analysis, analysis.cells)}".strip()


def _value(standings: Standings, entry: Entry, name: str, is_best: bool) -> str:
    measured = entry.of_kind(name) if name in OF_KINDS else entry.of_estimates(name)
    if name == "model_se" and "wald" in entry.cell.kinds[entry.estimand.name]:
        # It is what Wald's intervals rest on, and not the robust error of a kind listed first.
        measured = entry.cell.measures[entry.estimand.name].get(name)
        measured = measured if entry.kind == "wald" else None
    if measured is None or not measured.used:
        return NO_VALUE
    level = None
    if name == "coverage":
        level = standings.interval_level(entry)
    elif name == "rejection_rate":
        level = standings.test_level(entry)
        if level is Level.CONSERVATIVE and not entry.is_null:
            level = None
    mark = BEST if is_best else LEVEL_MARKS.get(level, "") if level else ""
    return f"{mark} {with_mcse(measured)}".strip()
