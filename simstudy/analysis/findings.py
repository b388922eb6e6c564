"""What an experiment adds to a study: its probes' rows, its claims decided, and its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simstudy.analysis.claims import Decision, Outcome, decide
from simstudy.analysis.goal import read_goal
from simstudy.analysis.grid import Analysis
from simstudy.analysis.own_measures import StoredMeasures
from simstudy.analysis.remedies import Remedied
from simstudy.analysis.rows import Rows
from simstudy.analysis.solutions import Solution, solutions_of
from simstudy.analysis.vocabulary import Figure, read_claims, read_figures
from simstudy.phrases import listed
from simstudy.records import ProbeRecord


@dataclass(frozen=True)
class Findings:
    rows: Rows
    probes: Sequence[ProbeRecord]
    decisions: Sequence[Decision]
    figures: Sequence[Figure]
    left_out: Sequence[str]  # the claims about what overrides have removed
    own: StoredMeasures
    remedies: Sequence[Remedied] = ()
    solutions: Sequence[Solution] = ()

    @property
    def all_met(self) -> bool:
        return all(decision.met for decision in self.decisions)

    @property
    def tally(self) -> str:
        outcomes = [decision.outcome for decision in self.decisions]
        if self.all_met:
            return f"All {len(outcomes)} claims are met." if outcomes[1:] else "The claim is met."
        if not outcomes[1:]:
            return f"The claim is {outcomes[0]}."
        counts = (f"{outcomes.count(o)} {o}" for o in reversed(Outcome) if o in outcomes)
        return f"Of {len(outcomes)} claims: {listed(counts)}."


def find(
    analysis: Analysis,
    probes: Sequence[ProbeRecord] | None,
    config: Mapping[str, Any],
    manifest: Mapping[str, Any],
    own: StoredMeasures,
    remedies: Sequence[Remedied] = (),
) -> Findings:
    rows = Rows(analysis, probes)
    decisions = [decide(claim, rows) for claim in read_claims(config.get("claims"))]
    figures = read_figures(config.get("figures"))
    left_out = manifest.get("left_out", ())
    solutions = solutions_of(analysis, read_goal(config.get("solve")))
    return Findings(rows, probes or (), decisions, figures, left_out, own, remedies, solutions)
