"""An experiment's claims and probes in words, for the terminal and the page."""

from collections.abc import Sequence

from simstudy.analysis.checks import Verdict
from simstudy.analysis.claims import Outcome
from simstudy.analysis.findings import Findings
from simstudy.analysis.grid import Analysis, grouped
from simstudy.analysis.wording import sentence
from simstudy.phrases import counted, key_text, listed
from simstudy.records import ProbeRecord
from simstudy.report.answers import Command, Statement
from simstudy.report.remedies import remedy_statements

VERDICTS = {
    Outcome.MET: Verdict.AGREES,
    Outcome.FALSE: Verdict.DIFFERS,
    Outcome.UNDECIDED: Verdict.UNDECIDED,
}


def claim_statements(findings: Findings) -> list[Statement]:
    return [
        Statement(
            VERDICTS[decision.outcome],
            f"{decision.outcome.capitalize()}: {decision.claim.rstrip('.')}.",
            (f"Expected {decision.expected}. " if decision.claim != decision.expected else "")
            + f"Found {decision.found.removeprefix('undecided: ').rstrip('.')}.",
        )
        for decision in findings.decisions
    ]


def notices(findings: Findings) -> list[Statement]:
    said = remedy_statements(findings.remedies)
    if findings.rows.lacks_probes:
        text = "This study is partial: its probes have not run."
        said.append(
            Statement(Verdict.UNDECIDED, text, commands=[Command("To finish it", "resume")])
        )
    analysis, own = findings.rows.analysis, findings.own
    if own.is_stale:
        text = "The study's own measures are not up to date, and are left out."
        said.append(
            Statement(Verdict.UNDECIDED, text, commands=[Command("To compute them", "resume")])
        )
    said += [Statement(Verdict.DIFFERS, sentence(text[:500])) for text in [*own.problems][:5]]
    doubts = dict.fromkeys(text for cell in analysis.cells for text in cell.record.notices)
    said += [_doubt(text, analysis) for text in [*doubts][:5]]
    wanted = analysis.rules.null_when
    if wanted and not any(analysis.rules.is_null(cell.record) for cell in analysis.cells):
        text = f"No cell matches null_when, which is {key_text(wanted)}."
        said.append(Statement(Verdict.UNDECIDED, text))
    if findings.left_out:
        count = counted(len(findings.left_out), "claim")
        text = f"Left out: {count} about what the overrides have removed."
        detail = " ".join(f"“{claim}”" for claim in findings.left_out)
        said.append(Statement(Verdict.NOT_APPLICABLE, text, detail))
    return said


def _doubt(text: str, analysis: Analysis) -> Statement:
    """A cell's notice speaks of "the fit", so this says which, unless it is each."""
    labels = [
        analysis.label(series.keys)
        for series in analysis.series
        if any(text in cell.record.notices for cell in series.cells)
    ]
    more = f"; and {len(labels) - 4} more" if labels[4:] else ""
    whose = f"This concerns {'; '.join(labels[:4])}{more}."
    return Statement(
        Verdict.UNDECIDED, sentence(text), whose if len(labels) < len(analysis.series) else ""
    )


def probe_descriptions(findings: Findings) -> list[tuple[str, str, str]]:
    """For each probe: its label, what it computes, and on what."""
    return [
        (records[0].probe, records[0].summary, _subjects(records))
        for records in grouped(findings.probes, lambda record: record.probe)
    ]


def _subjects(records: Sequence[ProbeRecord]) -> str:
    def subject(record: ProbeRecord) -> str:
        values = ", ".join(f"{key} = {key_text(v)}" for key, v in record.model_values.items())
        sizes = dict.fromkeys(key_text(row["n"]) for row in record.rows if "n" in row)
        at = f" at n = {listed(sizes)}" if sizes else ""
        return f"{record.keys['model']} ({values[:200]}){at}"

    return listed(map(subject, records), most=12)
