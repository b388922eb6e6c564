"""What a user should know about the corrections in one fit."""

from collections.abc import Iterator

import numpy as np

from simstudy.methods.kinds import takes_expectations
from simstudy.phrases import listed
from simstudy.realdata.examination import Examination, as_in_a_worker
from simstudy.records import Status, kind_columns

LOST = {
    "score": "on the way to it the information is singular, or can't be computed",
    "bartlett": "the factor is too far from 1 to be trusted, or a fit on the way lies on an edge",
    "rstar": "the likelihood has a second mode, an edge or a flat ridge within the interval",
}


def cautions_on_corrections(found: Examination) -> Iterator[str]:
    if found.maxima is None or found.theta is None:
        return
    names = np.array(found.likelihood.space.names)
    for kind in filter(LOST.__contains__, found.fit.kinds):
        limits = [found.column(name)[: len(names)] for name in kind_columns(kind)[:2]]
        if lost := listed(names[np.isnan(limits).any(axis=0)].tolist()):
            is_edge = found.status is Status.BOUNDARY and kind != "score"
            reason = "the estimate lies on an edge" if is_edge else LOST[kind]
            yield f"The {kind} interval of {lost} lacks a limit: {reason}."
    if takes_expectations(found.cell.estimator):
        with as_in_a_worker():
            notes = found.maxima.notes_on_expectations()
        yield from notes
