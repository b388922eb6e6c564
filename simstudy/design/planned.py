"""What a plan holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from simstudy.engine.cell import Cell
from simstudy.errors import InputError
from simstudy.generators.base import Generator
from simstudy.generators.calls import name_of
from simstudy.generators.model import with_density
from simstudy.generators.scenario import Scenario
from simstudy.provenance.ledger import Recipe
from simstudy.spec.arms import Arm
from simstudy.spec.compose import Config

if TYPE_CHECKING:
    from simstudy.probes.job import ProbeJob


@dataclass(frozen=True)
class Setting:
    """One generating model at one set of true values, and what is fitted to it."""

    arm: Arm
    keys: Mapping[str, Any]  # the swept keys, other than estimator and n
    generator: Generator
    assumed: Scenario | None
    values: Mapping[str, Any]  # the model's keys, as configured
    changes: Mapping[str, Any]  # the same of `assume`
    search: str = ""  # with `solve`, the name that it shares with its other values of that key

    @property
    def scenario(self) -> Scenario:
        """For what needs the model's density: probes, checks and the likelihood tools."""
        if not (scenario := with_density(self.generator)):
            raise InputError(
                f"The model {name_of(self.generator.code)} has no `logpdf`, and this needs one."
            )
        return scenario


@dataclass(frozen=True)
class Plan:
    config: Config
    settings: Sequence[Setting]
    cells: Sequence[Cell]
    skipped: Sequence[str]  # a sentence for each pairing that makes no sense
    copies: Mapping[str, bytes]  # users' files, by their place in the folder
    probes: Sequence["ProbeJob"] = ()
    left_out: Sequence[str] = ()  # the claims about what overrides have removed
    trails: Mapping[tuple[Any, ...], str] = field(default_factory=dict)  # by a cell's keys' values
    recipes: Mapping[Cell, Recipe] = field(default_factory=dict)
    probes_recipe: Recipe | None = None  # if the probes run users' code
