"""What a user should know about the corrections and robust errors in one fit."""

from collections.abc import Iterator

import numpy as np

from simstudy.methods.kinds import takes_expectations
from simstudy.phrases import counted, listed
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


def cautions_on_clusters(found: Examination) -> Iterator[str]:
    kinds = [kind for kind in found.fit.kinds if kind in ("cr0", "cr1", "cr2", "cr3")]
    if not (kinds and (has_se := np.isfinite(found.se)).any()):
        return
    count = len(np.unique(found.prepared.cluster))
    if count <= has_se.sum():
        yield (
            f"Robust errors from {counted(count, 'cluster')} can't be trusted for "
            f"{counted(int(has_se.sum()), 'parameter')}: they need more clusters than that."
        )
    for kind in kinds if count > 1 else ():
        is_lost = has_se & np.isnan(found.column(kind_columns(kind)[0]))
        if lost := listed(np.array(found.names)[is_lost].tolist()):
            yield (
                f"There is no {kind.upper()} interval of {lost}: without one of the clusters, "
                "some parameter has no estimate."
            )
