"""The contract between a model and the rest of simstudy."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from simstudy.arrays import Array, Named
from simstudy.numerics.domains import Interval
from simstudy.records import Assumption, Limit
from simstudy.settings import Configurable
from simstudy.validation import plain

Size = tuple[int, int]  # replicates R, and observations n in each
Values = Mapping[str, Any]  # by parameter: a number, (R,) or (R, 1); a vector adds a last axis
Known = Mapping[str, float]  # parameters held fixed, by the name in the report (`beta0`)
Matrix = Sequence[Sequence[Array | float]]  # entries by parameter, known ones too, in their order


class Formulas:
    """What would otherwise be worked out from `logpdf`. `simstudy check` compares the two."""

    def score(self, data: Named, theta: Named) -> Sequence[Array]:
        """The derivative of `logpdf` by each parameter."""
        raise NotImplementedError

    def hessian(self, data: Named, theta: Named) -> Matrix:
        """The second derivatives of `logpdf`."""
        raise NotImplementedError

    def derivatives(self, data: Named, theta: Named) -> tuple[Array, Sequence[Array], Matrix]:
        """Log-likelihood, score and Hessian in one pass, summed over observations to (R,)."""
        raise NotImplementedError

    def score_products(self, data: Named, theta: Named) -> Matrix:
        """The outer product of `score` with itself, summed over observations to (R,)."""
        raise NotImplementedError

    def information(self, theta: Named) -> Matrix:
        """The Fisher information of one observation."""
        raise NotImplementedError

    def mle(self, data: Named) -> Values:
        """The global maximum when no parameter is known."""
        raise NotImplementedError

    def starts(self, data: Named, known: Known) -> Sequence[Values]:
        """Points from which to climb, the most promising first."""
        raise NotImplementedError

    def further_starts(
        self, data: Named, theta: Named, loglik: Array, known: Known
    ) -> Sequence[Values]:
        """More of them, given the highest maximum so far. NaN for a data set that needs none."""
        raise NotImplementedError

    def conditioned(self, data: Named, known: Known) -> tuple[Named, Array | None]:
        """Data that give the same laws with less rounding, and (R, p, p) from their theta back."""
        raise NotImplementedError

    def demands(self, data: Named, theta: Named, known: Known) -> Array | None:
        """(R, p, m): the likelihood never falls along a v with v·d ≥ 0 for each column d."""
        raise NotImplementedError


class EMSteps:
    """With an E step and an M step, EM becomes the default estimator."""

    def e_step(self, data: Named, theta: Named) -> Any:
        """The expectations of what is unseen, in any form that `m_step` takes."""
        raise NotImplementedError

    def m_step(self, data: Named, expected: Any, known: Known) -> Values:
        """The parameters that maximise the expected complete log-likelihood."""
        raise NotImplementedError

    def expected_logpdf(self, data: Named, expected: Any, theta: Named) -> Array:
        """(R, n) or (R, 1): terms that add up to EM's Q function, up to a constant."""
        raise NotImplementedError


class Symmetry:
    """How to tell apart the several maxima of a likelihood."""

    other_mode: ClassVar[str] = "lie on another mode"  # completes "1% of fits …"

    def collapsed(self, theta: Named) -> Array:
        """(R,): which points are spurious maxima. A further argument `n` gets the sample's size."""
        raise NotImplementedError

    def relabelled(self, theta: Named, known: Known, like: Named | None) -> Values:
        """The same laws with their components in standard order, or nearest to those of `like`."""
        raise NotImplementedError

    def on_other_mode(self, theta: Named, target: Named) -> Array:
        """(R, 1): which estimates are not on the target's mode."""
        raise NotImplementedError


class Regularity:
    """Where the theorem holds or fails, and what then takes its place."""

    no_law: ClassVar[str] = ""  # why there is no N(0, I⁻¹), where numerics couldn't tell
    # What needn't be tested before each study. "regular": the density is smooth in the parameters,
    # and its support doesn't move with them. "checked": the model's own tests call `check_model`.
    # "identified": no two values of the parameters give the same law, so no labels need matching.
    # "unimodal": the likelihood has one maximum, also with some parameters held.
    guarantees: ClassVar[Collection[str]] = ()

    def breaks(self, theta: Named, free: Collection[str]) -> Mapping[Assumption, str]:
        """The assumptions that fail at `theta` when `free` are estimated, each with a sentence."""
        return {}

    def limits(self, theta: Named) -> Mapping[str, Limit]:
        """The limit laws that are not normal, by parameter."""
        return {}

    def without_nuisance(self) -> "Model":
        """The marginal or conditional likelihood of the same data, free of nuisance parameters."""
        raise NotImplementedError

    def guaranteed(self, quality: Literal["regular", "checked", "identified", "unimodal"]) -> bool:
        """A class speaks only for itself, as a subclass may change anything."""
        return quality in vars(type(self)).get("guarantees", ())


class RealData:
    """What serves a fit to real data, and a study at their own covariates."""

    design: ClassVar[Sequence[str]] = ()  # data arrays that can be held fixed; see `sample_given`

    def sample_given(self, rng: np.random.Generator, theta: Named, design: Named) -> Values:
        """Draw the responses at a fixed design."""
        raise NotImplementedError

    @classmethod
    def settings_from(cls, data: Named) -> Values:
        """The settings that a real data set tells. None is for one that only `sample` needs."""
        return {}

    def meanings(self, columns: Mapping[str, Sequence[str]]) -> Mapping[str, str]:
        """What parameters stand for, given the names of the columns in each array of real data."""
        return {}

    def constants(self) -> Known:
        """Numbers that the law has built in, which a fit to real data names as known."""
        return {}


class Model(Formulas, EMSteps, Symmetry, Regularity, RealData, Configurable):
    """A family of laws. `parameters`, `sample` and `logpdf` are enough for a whole study.

    A model holds structure, as frozen dataclass fields, and never a value that is estimated.
    `data.y` is (R, n), and a parameter such as `theta.rate` is (R, 1), so that the two broadcast;
    a vector is (R, 1, k). All that it inherits from its five parts is optional.
    """

    formula: ClassVar[str] = ""  # LaTeX, for the report
    known: ClassVar[Sequence[str]] = ()  # the default of `model.known`

    @property
    def parameters(self) -> Mapping[str, Interval]:
        """Each parameter's domain. Usually a class attribute."""
        raise NotImplementedError

    @property
    def support(self) -> Interval | None:
        """Where `y` can lie, whatever the parameters. Usually a class attribute."""
        return None

    def sample(self, rng: np.random.Generator, theta: Named, size: Size) -> Array | Values:
        """Draw `y` of shape `size`, or several arrays by name. Here theta holds plain numbers."""
        raise NotImplementedError

    def logpdf(self, data: Named, theta: Named) -> Array:
        """(R, n): the log density, or log probability, of each observation."""
        raise NotImplementedError

    def logsf(self, data: Named, theta: Named) -> Array:
        """(R, n): log Pr(Y > y). With it, a regression on this family can be censored."""
        raise NotImplementedError

    def derived(self, theta: Named) -> Mapping[str, Array]:
        """Other quantities to report. Their law follows by the delta method."""
        return {}

    def problems(self, theta: Named, free: Collection[str]) -> Sequence[str]:
        """What is wrong with true values that each lie in their domain."""
        return ()

    def offers(self, method: str) -> bool:
        """Whether the model defines this optional method."""
        return getattr(type(self), method) is not getattr(Model, method)

    def classes(self) -> tuple[type, ...]:
        """Its own, and those of the models that it is made from."""
        return (type(self),)

    @classmethod
    def declared_parameters(cls) -> Mapping[str, Interval]:
        """The parameters, if they don't depend on settings."""
        declared = getattr(cls, "parameters", None)
        return declared if isinstance(declared, Mapping) else {}

    @classmethod
    def default_values(cls) -> dict[str, Any]:
        declared = cls.declared_parameters()
        truth = {key: plain(getattr(domain, "default", None)) for key, domain in declared.items()}
        return truth | super().default_values() | {"known": list(cls.known)}

    @classmethod
    def split_values(cls, values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
        """Config values as settings and true values."""
        fields = cls.setting_fields()
        settings = {key: value for key, value in values.items() if key in fields}
        return settings, {key: value for key, value in values.items() if key not in fields}

    @classmethod
    def default_estimator(cls) -> str:
        return "mle" if cls.m_step is Model.m_step else "em"
