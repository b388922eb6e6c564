"""One cell of a study: a generator, its estimands, a method and a sample size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.estimators.base import Estimator
from simstudy.estimators.formula import FitsFormula
from simstudy.estimators.mixed import MixedModel
from simstudy.formulas.prepared import CLUSTER
from simstudy.generators.base import Generator
from simstudy.generators.estimands import Source, Truth, declared_truths, numbers_in
from simstudy.generators.guard import Guard
from simstudy.generators.model import ModelGenerator, with_density
from simstudy.generators.scenario import Scenario
from simstudy.generators.streams import law_key
from simstudy.likelihood.core import Likelihood
from simstudy.likelihood.estimands import estimand_values, of_one_sign
from simstudy.methods.base import Question
from simstudy.methods.bootstrap import Resampling
from simstudy.methods.maxima import reported_names
from simstudy.methods.naming import Naming
from simstudy.models.composed.fitting import Fitting
from simstudy.models.regression import Regression
from simstudy.numerics.domains import Simplex
from simstudy.provenance.surroundings import Surroundings
from simstudy.records import WHOLE_VECTOR, CellRecord
from simstudy.theory.clusters import for_each_group
from simstudy.theory.fitted import scenario_of, surveyed_on
from simstudy.theory.modality import with_modes
from simstudy.theory.regularity import likelihood_of
from simstudy.theory.sizing import at_size
from simstudy.theory.terms import has_terms


@dataclass(frozen=True)
class Aims:
    """What a study asks of every method."""

    estimands: Mapping[str, Source] | None = None  # None: the model's parameters or settings
    null_value: float | Mapping[str, float] = 0.0
    hypotheses: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Cell:
    generator: Generator
    estimator: Estimator
    n: int  # 1 for a generator that takes none
    replicates: int
    seed: int
    level: float = 0.95
    assumed: Scenario | None = None  # its true values only serve as its known ones
    keys: Mapping[str, Any] = field(default_factory=dict)
    real_data: bool = False  # if so, the scenario's draws say nothing about what is fitted
    aims: Aims = Aims()
    resampling: Resampling | None = None
    surroundings: Surroundings | None = None  # where the user's code finds its files

    @property
    def has_theory(self) -> bool:
        """Whether the data come from a model with a density, to which a formula can be related."""
        is_foreign = isinstance(self.estimator, FitsFormula) and self.estimator.formula is not None
        return bool(self.regression or (with_density(self.generator) and not is_foreign))

    @property
    def regression(self) -> Regression | None:
        """The generating model, if it is one."""
        scenario = with_density(self.generator)
        return scenario.model if scenario and isinstance(scenario.model, Regression) else None

    @cached_property
    def models_fitting(self) -> Fitting | None:
        """That of the assumed model, or else of the generating one, if it is a regression."""
        scenario = self.assumed or with_density(self.generator)
        if not (scenario and isinstance(scenario.model, Regression)):
            return None
        own, known = scenario.model.fitting, scenario.space.known
        return replace(own, known=known, reader=replace(own.reader, held=tuple(known)))

    @cached_property
    def fitting(self) -> Fitting | None:
        """The formula that the estimator fits, if any. A function's data get their levels later."""
        estimator, own = self.estimator, self.models_fitting
        fitting = own if estimator.maximises_likelihood else None
        try:
            if isinstance(estimator, FitsFormula):
                fitting = estimator.fitting(own)
            if fitting and self.assumed and not own:
                raise InputError("Give either assume= or estimator.formula, not both.")
            if fitting and self.resampling:
                fitting = fitting.resampled_by(self.resampling_for(fitting).cluster)
            is_robust = isinstance(estimator, FitsFormula) and estimator.is_cluster_robust
            if fitting and is_robust and self.regression and self.regression.groups:
                roles = {CLUSTER: self.regression.groups.column, **fitting.reader.roles}
                fitting = replace(fitting, reader=replace(fitting.reader, roles=roles))
            return surveyed_on(self.scenario, fitting) if fitting and self.regression else fitting
        except InputError as error:
            raise InputError(f"estimator={self.keys.get('estimator')}: {error}") from None

    @cached_property
    def mixed(self) -> MixedModel | None:
        """If what is fitted is a linear mixed model or a meta-analysis."""
        return MixedModel.of(self.estimator, self.fitting)

    def resampling_for(self, fitting: Fitting | None) -> Resampling:
        assert self.resampling is not None
        groups = self.regression.groups if self.regression else None
        group = fitting.reader.group if fitting else None
        return self.resampling.among(group or (groups.column if groups else None))

    @cached_property
    def scenario(self) -> Scenario:
        """The generating model at this n, where there is theory."""
        assert isinstance(self.generator, ModelGenerator)
        return at_size(self.generator.scenario, self.n)

    @property
    def has_likelihood(self) -> bool:
        return self.has_theory or (self.assumed is not None and self.fitting is None)

    @cached_property
    def fitted(self) -> Scenario:
        """With a formula and a family, its data are the prepared ones."""
        return (self.fitting and scenario_of(self.fitting)) or self.assumed or self.scenario

    @property
    def likelihood(self) -> Likelihood:
        """What the estimator is given."""
        return self.likelihood_for(self.fitted)

    def likelihood_for(self, fitted: Scenario) -> Likelihood:
        likelihood = likelihood_of(fitted)
        searches = self.estimator.maximises_likelihood and not (self.real_data or self.mixed)
        if fitted.model.guaranteed("unimodal"):
            likelihood = replace(likelihood, one_mode=True)
        elif searches and (self.fitting or self.has_theory):
            generating, n = (fitted, 0) if self.fitting else (self.scenario, self.n)
            likelihood = with_modes(likelihood, generating, fitted, n)
        return self.estimator.likelihood(likelihood)

    @cached_property
    def truths(self) -> Sequence[Truth]:
        """The declared estimands or, where theory gives none, the generator's numbers."""
        values, sources = {**self.generator.values, "n": self.n}, self.aims.estimands
        if sources is None:
            own = [] if self.has_theory else numbers_in(self.generator.values)
            return [Truth(name, name, values) for name in own if name != WHOLE_VECTOR]
        if self.has_theory:  # a derived quantity can be named too
            plain = Likelihood(self.scenario.model, self.scenario.space)
            with np.errstate(all="ignore"):
                numbers = estimand_values(plain, self.scenario.theta[None])[0].tolist()
            values = dict(zip(reported_names(plain), numbers, strict=True)) | values
        return declared_truths(sources, values, self.generator.code)

    @cached_property
    def naming(self) -> Naming:
        names = [truth.name for truth in self.truths]
        if self.aims.estimands is not None:
            aliases = {t.name: t.source for t in self.truths if isinstance(t.source, str)}
            return Naming(names, names, declared=True, aliases=aliases)
        if not isinstance(self.generator, ModelGenerator):
            return Naming(names, ())
        if self.regression and self.fitting:
            idle = for_each_group(self.scenario, self.fitting)
            if idle or not self.fitting.family:
                names = [name for name in self.fitting.names() if name not in idle]
                return Naming(names, names)
        space = self.generator.scenario.space
        if self.has_theory:
            space = self.fitted.space
            model = self.estimator.likelihood(Likelihood(self.fitted.model, space))
            names = reported_names(model)
        return Naming(
            names
            if self.has_theory
            else [*space.names, *(n for n in names if n not in space.names)],
            space.names,
            vectors={key: space.elements[key] for key in space.lengths},
            open_ended=[key for key in space.lengths if isinstance(space.domains[key], Simplex)],
        )

    @property
    def hypotheses(self) -> Mapping[str, Sequence[str]]:
        """Without those about terms that the estimator's formula leaves out."""
        fitting, given = self.fitting, self.aims.hypotheses
        return {k: own for k, own in given.items() if not fitting or has_terms(fitting, own)}

    def question(self, record: CellRecord | None = None) -> Question:
        """A record's null values win, so that a stored study goes on as it began."""
        nulls, hypotheses = self._null_values(), self.hypotheses
        if record:
            terms = {term: nulls[term] for own in hypotheses.values() for term in own}
            stored = {e.name: e.null_value for e in record.estimands if e.null_value is not None}
            nulls = {name: nulls[name] for name in nulls if name == WHOLE_VECTOR} | terms | stored
        return Question(self.level, nulls, hypotheses, record, record.levels if record else None)

    @property
    def code(self) -> list[Any]:
        """The classes and functions behind the cell's fits."""
        truths = [source for source in (self.aims.estimands or {}).values() if callable(source)]
        assumed = [type(self.assumed.model)] if self.assumed else []
        laws = (with_density(self.generator), self.assumed)
        families = [part for law in laws if law for part in law.model.classes()[1:]]
        family = getattr(self.estimator, "family", None)
        families += [family] if isinstance(family, type) else []
        return [self.generator.code, *truths, *assumed, self.estimator.code, *families]

    @property
    def runs_user_code(self) -> bool:
        """If not, an exception is a bug of ours and must not pass for a failed fit."""
        modules = (getattr(code, "__module__", None) or "" for code in self.code)
        return not all(module.startswith("simstudy.") for module in modules)

    def made_from(self) -> tuple[dict[str, Any], list[Any]]:
        """All that the fits depend on: plain settings, and code."""
        aims, fitted = self.aims, self.assumed or with_density(self.generator)
        sources = (aims.estimands or {}).items()
        settings = {
            "generator": self.generator.key,
            "fitted": fitted and [law_key(fitted), list(fitted.known)],
            "estimator": self.estimator.settings_in_force(),
            "estimands": {name: None if callable(source) else source for name, source in sources},
            "null_value": aims.null_value,
            "hypotheses": aims.hypotheses,
        }
        settings |= {"resampling": self.resampling.settings()} if self.resampling else {}
        return settings | {"n": self.n, "seed": self.seed, "level": self.level}, self.code

    def guard(self, strict: bool = False) -> Guard:
        return Guard((self.seed, self.generator.key, self.n), self.runs_user_code, strict)

    def _null_values(self) -> dict[str, float]:
        """A parameter whose domain excludes its null value has none."""
        given, hypotheses = self.aims.null_value, self.aims.hypotheses
        terms = [term for own in hypotheses.values() for term in own]
        names = dict.fromkeys([*self.naming.names, *terms, WHOLE_VECTOR])
        named = given if isinstance(given, Mapping) else ()
        if not isinstance(given, Mapping):
            given = dict.fromkeys(names, given)
        nulls = {name: float(given.get(name, 0)) for name in names}
        domains = (
            dict(self.fitting.family.parameters) if self.fitting and self.fitting.family else {}
        )
        if self.has_likelihood:
            space = self.fitted.space
            domains = {
                name: space.domains[key] for key, own in space.elements.items() for name in own
            }
            for name in of_one_sign(Likelihood(self.fitted.model, space)):
                if nulls.get(name) == 0 and name not in (*named, *terms):
                    del nulls[name]
        for name in list(nulls):
            domain = domains.get(name) or domains.get(self.naming.aliases.get(name, ""))
            if domain and not domain.holds(nulls[name]):
                if name in terms:
                    raise InputError(f"The null value of {name} must be {domain}.")
                del nulls[name]
        return nulls
