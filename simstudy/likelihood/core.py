"""A model's likelihood as a function of its estimated parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.arrays import Array, Named, shape_of
from simstudy.compiler.compilation import Compilation
from simstudy.compiler.parts import with_steady_design
from simstudy.likelihood.chunks import in_chunks, summed
from simstudy.likelihood.providers.choice import compilation_for, em_kernel_for, provider_for
from simstudy.likelihood.providers.compiled import Compiled
from simstudy.likelihood.providers.differences import Differences, held_on_edges
from simstudy.likelihood.providers.formulas import free_entries, has_hessian
from simstudy.likelihood.terms import Terms
from simstudy.models.base import Model
from simstudy.numerics.differences import Function
from simstudy.numerics.space import Space


@dataclass(frozen=True)
class Likelihood:
    """A model with some parameters known. It never holds the true value of the others.

    `theta` is (R, p), in the order of `space.names`, and `u` is the same on the unconstrained
    scale. `rows` gives the data set that each point belongs to; without it they pair up in order.
    """

    model: Model
    space: Space
    smooth: bool = True
    fixed_support: bool = True  # false also where the density jumps inside its support
    use_formulas: bool = True
    one_mode: bool = False  # if that is known, one start will do
    has_copies: bool = False  # that one mode recurs, as with an angle
    has_rare_modes: bool = False  # smaller samples have more, so a second start confirms the first
    has_hidden_modes: bool = False  # a climb that fails may have passed one
    kinked: tuple[str, ...] = ()  # the parameters for which it isn't `smooth`

    @property
    def regular(self) -> bool:
        """Whether derivatives can be trusted."""
        return self.smooth and self.fixed_support

    @property
    def has_own_starts(self) -> bool:
        return self.offers("starts") or self.offers("mle")

    def offers(self, formula: str) -> bool:
        return self.use_formulas and self.model.offers(formula)

    def provider(self, data: Named) -> Differences:
        """The source of values and derivatives: the same for all data with arrays like these."""
        if not self.use_formulas:
            return Differences(self.model, self.space)
        return provider_for(self.model, self.space, data)

    def exact(self, data: Named) -> bool:
        """Whether scores are free of the error of differences."""
        return self.provider(data).exact

    def route(self, data: Named) -> str:
        """In words, where the derivatives come from, and why."""
        if has_hessian(self.model):
            return "They come from the model's own formulas."
        if obstacle := self.compilation(data).obstacle:
            return f"They come from differences, as `logpdf` can't be compiled: {obstacle}."
        return "They are exact: `logpdf` is traced and compiled."

    def compilation(self, data: Named) -> Compilation:
        """What the trace of `logpdf` shows, or what stopped it."""
        return compilation_for(self.model, self.space, data)

    def logpdf(self, data: Named, theta: Array) -> Array:
        """(R, n): each observation's term, by the model's own code."""
        return Differences(self.model, self.space).logpdf(data, theta)

    def loglik(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """(R,)"""
        return self.provider(data).loglik(data, theta, rows)

    def impossible(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """(R,): the number of observations whose term is not finite."""
        return self.provider(data).impossible(data, theta, rows)

    def objective(self, data: Named) -> Function:
        """The log-likelihood as a function of u."""
        return self.provider(data).objective(data)

    def derivatives(self, data: Named, theta: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood (R,), its score (R, p) and its Hessian (R, p, p)."""
        return self.provider(data).hessian(data, theta)

    def total_score(self, data: Named, theta: Array) -> tuple[Array, Array]:
        """The first two of `derivatives`, at less cost."""
        return self.provider(data).gradient(data, theta)

    def derivatives_by_u(
        self, data: Named, u: Array, rows: Array | None = None, steps: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """As `derivatives`, and the finite-difference steps to try at a point nearby.

        A coordinate on a closed edge is held there: it gets no slope and a curvature of its own.
        """
        loglik, gradient, hessian, steps = self.provider(data).hessian_by_u(data, u, rows, steps)
        return loglik, *held_on_edges(self.space, u, gradient, hessian), steps

    def expansion_by_u(self, data: Named, u: Array, rows: Array) -> list[Array]:
        """The log-likelihood and three orders of derivatives. The last has no rows unless cheap."""
        return self.provider(data).expansion_by_u(data, u, rows)

    def gradient_by_u(
        self, data: Named, u: Array, rows: Array | None = None
    ) -> tuple[Array, Array]:
        """The log-likelihood and its gradient. If `exact`, that of the branch taken at a kink."""
        return self.provider(data).gradient_by_u(data, u, rows)

    def steps(self, data: Named, u: Array) -> Array:
        """(R, p): about a hundredth of each coordinate's standard error, were the others known."""
        return self.provider(data).stepped(data, u)[1]

    def scores(self, data: Named, theta: Array, steps: Array | None = None) -> list[Array]:
        """Each observation's score: (R, n) for each parameter. `steps` are sizes in u."""
        return self.provider(data).scores(data, theta, steps)

    def differences(self, data: Named, u: Array, steps: Array) -> list[Array]:
        """Each observation's score by u, from central differences."""
        return Differences(self.model, self.space).differences(data, u, steps)

    def score_products(
        self, data: Named, u: Array, rows: Array | None = None, steps: Array | None = None
    ) -> Array:
        """(R, p, p): the sum over observations of the outer product of their scores by u."""
        return self.provider(data).score_products(data, u, rows, steps)

    def hessian_and_products(self, data: Named, u: Array) -> tuple[Array, Array, Array]:
        """What a sandwich is made of: the log-likelihood, its Hessian by u and `score_products`."""
        loglik, hessian, products = self.provider(data).hessian_and_products(data, u)
        return loglik, held_on_edges(self.space, u, u, hessian)[1], products

    def terms(self, data: Named, theta: Array, order: int, responses: Sequence[str] = ()) -> Terms:
        """Each observation's term, with its derivatives up to an `order` of at most 3.

        Their design doesn't depend on the arrays `responses`.
        """
        if self.use_formulas and (program := self.compilation(data).program):
            program = with_steady_design(program, tuple(responses)) if responses else program
            return Compiled(self.model, self.space, program).terms(data, theta, order)
        return Differences(self.model, self.space).terms(data, theta, order)

    def information(self, theta: Array) -> Array:
        """(R, p, p): the model's formula for the Fisher information of one observation."""
        entries = self.model.information(self.space.named(theta))
        return free_entries(self.space, entries, lambda entry: np.reshape(entry, -1), len(theta))

    def em_step(self, data: Named, theta: Array, rows: Array | None = None) -> Array:
        """One E step and one M step."""
        if self.use_formulas and (kernel := em_kernel_for(self.model, self.space, data)):
            return kernel(data, self.space.with_known(theta), rows)

        def step(data: Named, named: Named) -> list[Array]:
            values = self.model.m_step(data, self.model.e_step(data, named), self.space.known)
            return [self.space.flatten(values, shape_of(data)[0])]

        return in_chunks(step, data, self.space.named(theta), rows)[0]

    def q_function(self, data: Named, theta: Array, given: Array) -> Array:
        """(R,): EM's Q(theta | given), shifted to touch the log-likelihood at `given`."""
        expected = self.model.e_step(data, self.space.named(given))
        there, here = (
            summed(self.model.expected_logpdf(data, expected, self.space.named(point)))
            for point in (theta, given)
        )
        return np.asarray(there - here + self.loglik(data, given))

    def relabelled(self, theta: Array, like: Array | None = None) -> Array:
        """Equivalent points with components in standard order, or nearest to the point `like`."""
        if not self.model.offers("relabelled"):
            return theta
        space = self.space
        target = None if like is None else space.named(like[None])
        return space.flatten(
            self.model.relabelled(space.named(theta), space.known, target), len(theta)
        )
