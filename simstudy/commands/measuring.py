"""Running users' `measures`, each in a sandbox, so that one that crashes costs only its values."""

from functools import partial
from typing import NoReturn

from simstudy.analysis.own_measures import Stored, compute, joined
from simstudy.design.apart import run_apart
from simstudy.errors import StudyError
from simstudy.spec.code import short_name
from simstudy.spec.compose import Config
from simstudy.store.folder import StudyFolder
from simstudy.store.measures import write_measures


def store_measures(folder: StudyFolder, config: Config) -> None:
    values = [(short_name(name), _values(folder, config, name)) for name in config.keys["measures"]]
    write_measures(folder.path, folder.config, folder.manifest, joined(values))


def _values(folder: StudyFolder, config: Config, name: str) -> Stored:
    function = config.code.load(name)
    measure = partial(compute, folder, folder.config, short_name(name))
    try:
        return run_apart(config, "its call", partial(measure, function), [function], shows=True)
    except StudyError as error:
        return measure(partial(_raise, error))


def _raise(error: Exception, _: object) -> NoReturn:
    raise error
