"""A cell with a remedy in place of its own estimator or kind of inference."""

from dataclasses import replace

from simstudy.analysis.remedies import USUAL
from simstudy.engine.cell import Cell
from simstudy.estimators.catalogue import builtin_estimator
from simstudy.estimators.coefficients import FitsCoefficients
from simstudy.methods.bootstrap import Resampling
from simstudy.methods.remedies import CORRECTIONS
from simstudy.numerics.bootstrap import BOOTSTRAPS

Wanted = bool | list[str]  # the key `remedies`


def remedies_for(cell: Cell, check: str, wanted: Wanted, own_kind: str) -> list[str]:
    """An estimator that maximises no likelihood has only its own kinds, and bootstraps."""
    names = wanted if isinstance(wanted, list) else USUAL[check]
    own_kinds = cell.estimator.kinds if isinstance(cell.estimator, FitsCoefficients) else ()
    if cell.mixed:
        own_kinds = ("kenward_roger" if cell.mixed.effects else "hartung_knapp",)
        if check == "coverage" and wanted is True:  # in place of `bartlett` and `rstar`
            names = ("profile", *own_kinds)
    elif cell.fitting and cell.fitting.reader.group and wanted is True:
        names = ("profile",)  # the corrections need independent rows
    return [
        name
        for name in names
        if (name in CORRECTIONS) == (check == "bias")
        and name != own_kind
        and (name in BOOTSTRAPS or cell.estimator.maximises_likelihood or name in own_kinds)
    ]


def with_remedy(cell: Cell, remedy: str) -> Cell:
    """It draws the same data, and is asked for nothing but the remedy."""
    settings = cell.estimator.settings()
    cell = replace(cell, aims=replace(cell.aims, hypotheses={}))
    if remedy in BOOTSTRAPS:
        resampling = replace(cell.resampling or Resampling(), inference=(remedy,))
        return replace(cell, resampling=resampling)
    is_correction = remedy in CORRECTIONS
    method = builtin_estimator(remedy) if is_correction else type(cell.estimator)
    settings |= {"profile": False, "inference": None if is_correction else [remedy]}
    own = {key: value for key, value in settings.items() if key in method.setting_fields()}
    return replace(cell, estimator=method.from_settings(own, "estimator"), resampling=None)
