"""Simulation studies that know the theory.

>>> study = simstudy.run(model="mixture", n=[100, 1000])  # doctest: +SKIP
>>> study.checks  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simstudy.commands.analyse import analyse as analyse
    from simstudy.commands.check import check_model as check_model
    from simstudy.commands.fit import fit as fit
    from simstudy.commands.replay import replay as replay
    from simstudy.commands.report import load as load
    from simstudy.commands.resume import resume as resume
    from simstudy.commands.run import run as run
    from simstudy.commands.scenario import scenario as scenario
    from simstudy.commands.table import table as table
    from simstudy.errors import InputError as InputError
    from simstudy.errors import StudyError as StudyError
    from simstudy.estimators.base import Estimator as Estimator
    from simstudy.estimators.base import Fits as Fits
    from simstudy.estimators.result import Result as Result
    from simstudy.models.base import Model as Model
    from simstudy.numerics.domains import Interval as Interval
    from simstudy.numerics.domains import NonNegative as NonNegative
    from simstudy.numerics.domains import Positive as Positive
    from simstudy.numerics.domains import Real as Real
    from simstudy.numerics.domains import Simplex as Simplex
    from simstudy.probes.base import probe as probe
    from simstudy.records import Status as Status
    from simstudy.study import Study as Study

# Each name is imported on first use, so that workers and --help don't wait for pandas.
_HOMES = {
    "run": "commands.run",
    "load": "commands.report",
    "resume": "commands.resume",
    "table": "commands.table",
    "analyse": "commands.analyse",
    "fit": "commands.fit",
    "replay": "commands.replay",
    "check_model": "commands.check",
    "scenario": "commands.scenario",
    "probe": "probes.base",
    "Study": "study",
    "Model": "models.base",
    **dict.fromkeys(("Estimator", "Fits"), "estimators.base"),
    "Result": "estimators.result",
    "Status": "records",
    **dict.fromkeys(("Real", "Positive", "NonNegative", "Interval", "Simplex"), "numerics.domains"),
    **dict.fromkeys(("InputError", "StudyError"), "errors"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstudy' has no attribute '{name}'")
    return getattr(import_module(f"simstudy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
