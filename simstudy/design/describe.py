"""What theory says about a cell: its targets and their reference law."""

from dataclasses import replace

import numpy as np

from simstudy.engine.blocks import draw
from simstudy.engine.cell import Cell
from simstudy.engine.fitting import checked_fit
from simstudy.errors import InputError, unknown_name
from simstudy.estimators.multistart import Maximiser
from simstudy.methods.matching import MATCHED, may_hide_mirror_images
from simstudy.records import Assumption, CellRecord
from simstudy.settings import plain
from simstudy.theory.law import estimands_of, law_of
from simstudy.theory.regularity import likelihood_of

TRIAL_REPLICATES = 20


def describe(cell: Cell) -> CellRecord:
    """All that analysis will know about the cell besides its fits."""
    likelihood = cell.estimator.likelihood(likelihood_of(cell.fitted))
    law = law_of(cell.scenario, cell.fitted, likelihood, cell.n)
    estimands = estimands_of(likelihood, law, cell.n)
    if Assumption.RIGHT_MODEL in law.broken:
        estimands = [replace(e, pseudo_true=True) for e in estimands]
    if not cell.estimator.maximises_likelihood:
        names = _reported_names(cell, [estimand.name for estimand in estimands])
        estimands = [replace(e, limit=None) for e in estimands if e.name in names]
    columns = [likelihood.space.names.index(e.name) for e in estimands if not e.derived]
    covariance = None
    if law.covariance is not None:
        covariance = (law.covariance[np.ix_(columns, columns)] / cell.n).tolist()
    model, method = cell.scenario.model, cell.estimator.description()
    if isinstance(cell.estimator, Maximiser) and may_hide_mirror_images(likelihood):
        method += f" {MATCHED}"
    return CellRecord(
        keys=cell.keys,
        estimands=estimands,
        replicates=cell.replicates,
        level=cell.level,
        covariance=covariance,
        no_law=law.no_law,
        maximises_likelihood=cell.estimator.maximises_likelihood,
        misspecified=Assumption.RIGHT_MODEL in law.broken,
        broken={str(assumption): how for assumption, how in law.broken.items()},
        other_mode=likelihood.model.other_mode,
        model_summary=model.summary(),
        model_formula=model.formula,
        model_values=plain({**cell.scenario.truth, **model.settings()}),
        known=list(cell.fitted.known),
        assumed_summary=cell.assumed.model.summary() if cell.assumed else "",
        estimator_summary=method,
        estimator_settings=cell.estimator.settings(),
    )


def _reported_names(cell: Cell, choices: list[str]) -> list[str]:
    """What an estimator of the user's reports, from the first replicates that it can fit."""
    for replicate in range(TRIAL_REPLICATES):
        try:
            with np.errstate(all="ignore"):
                fits = checked_fit(cell, draw(cell, replicate, replicate + 1), replicate)
        except InputError:
            raise
        except Exception:  # the study will count it
            continue
        if fits.names:
            if unknown := [name for name in fits.names if name not in choices]:
                raise InputError(unknown_name("name in the estimator's fits", unknown[0], choices))
            return list(fits.names)
    return cell.fitted.space.names
