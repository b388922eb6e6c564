"""The settings by which an estimator says which regression it fits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from simstudy.errors import InputError
from simstudy.estimators.base import Estimator
from simstudy.formulas.parsing import Formula, parse
from simstudy.formulas.prepared import CLUSTER
from simstudy.formulas.reading import LIMIT, MAIN, Reader
from simstudy.models.composed.families import Family, Studies
from simstudy.models.composed.fitting import Fitting
from simstudy.models.composed.keys import family_class, family_of, mapping_of, reader_of


@dataclass(frozen=True, kw_only=True)
class FitsFormula(Estimator):
    """With a formula, its own or a regression's, `fit` gets the data of `formulas/prepared.py`."""

    formula: str | None = None
    event: str | int | None = None  # the column that is 0 where a response is censored
    weights: str | None = None
    cluster: str | None = None  # the column of labels, for robust errors and for resampling

    # Roles that the regression's own column fills, or else a column of the role's name.
    usual_roles: ClassVar[Sequence[str]] = ()
    cluster_kind: ClassVar[str] = "cr1"  # the first kind, if `cluster` comes without `inference`

    @classmethod
    def formula_keys(cls) -> list[str]:
        """The settings that are recorded only where they are given."""
        return [field.name for field in fields(cls) if field.kw_only]

    def settings(self) -> dict[str, Any]:
        unset = [key for key in self.formula_keys() if getattr(self, key) is None]
        settings = {key: value for key, value in super().settings().items() if key not in unset}
        return {key: v.__name__ if isinstance(v, type) else v for key, v in settings.items()}

    def listed_kinds(self) -> list[str]:
        """Empty if the user leaves them to the study or to `fit`."""
        unlisted = [] if self.cluster is None else [self.cluster_kind, "wald"]
        return list(map(str, getattr(self, "inference", None) or unlisted))

    @property
    def is_cluster_robust(self) -> bool:
        return any(re.fullmatch(r"cr\d", str(kind)) for kind in self.listed_kinds())

    def roles(self) -> dict[str, Any]:
        """By the name of its prepared array, each further column that is read."""
        cluster = self.cluster if self.is_cluster_robust else None
        return {"event": self.event, "weights": self.weights, CLUSTER: cluster}

    def fitting(self, own: Fitting | None) -> Fitting | None:
        """`own` is that of the data's model, if it is a regression. None if there is no formula."""
        if own is None and self.formula is None:
            keys = [key for key in self.formula_keys() if key != "cluster"]  # may serve a bootstrap
            if given := [key for key in keys if getattr(self, key) is not None]:
                raise InputError(f"estimator.{given[0]} needs estimator.formula, or a regression.")
            return None
        fitting = self.fitting_of(self._formula(own), own)
        if own is None:
            return fitting
        # A regression says which of its columns have roles.
        reader, theirs = fitting.reader, own.reader.roles
        roles = {role: theirs[role] for role in reader.usual_roles if role in theirs}
        roles = {role: source for role, source in roles.items() if source not in reader.columns}
        usual = [role for role in reader.usual_roles if role != "event"]
        roles |= reader.roles
        limit = own.limit if fitting.family and roles.get("event") == "event" else None
        roles |= {LIMIT: theirs[LIMIT]} if limit and LIMIT in theirs else {}
        reader = replace(reader, roles=roles, usual_roles=usual)
        return replace(fitting, reader=reader, limit=limit)

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        roles = {role: source for role, source in self.roles().items() if source is not None}
        return Fitting(Reader({MAIN: formula}, roles, self.usual_roles))

    def _formula(self, own: Fitting | None) -> Formula:
        theirs = own.reader.formulas[MAIN] if own else None
        if self.formula is None:
            assert theirs is not None
            return theirs
        formula = parse(self.formula, "estimator.formula", own.covariates if own else None)
        if not (response := formula.response or (theirs and theirs.response)):
            raise InputError(f"estimator.formula needs a response, as in y ~ {formula.text[:60]}.")
        return replace(formula, response=response)


@dataclass(frozen=True, kw_only=True)
class FitsFamily(FitsFormula):
    """Of a likelihood. What is not given is the regression's own, if the family stays the same."""

    family: Any = None  # a name, or a user's Model
    link: str | None = None
    formulas: Any = None  # by the other parameter that each predicts
    trials: str | int | None = None
    variance: str | None = None  # the column of known variances that makes a meta-analysis

    def roles(self) -> dict[str, Any]:
        return super().roles() | {"trials": self.trials, "variance": self.variance}

    def fitting_of(self, formula: Formula, own: Fitting | None) -> Fitting:
        theirs = own.family if own else None
        kind = type(theirs) if theirs else family_class("normal", "")
        kind = kind if self.variance is None else Studies
        kind = kind if self.family is None else family_class(self.family, "estimator.family")
        same = own if type(theirs) is kind else None
        if theirs and same and self.link is None:
            family = theirs
        else:
            family = family_of(kind, self.link, {}, "estimator")
        texts = mapping_of(self.formulas, "estimator.formulas", "{sigma: '~ z'}")
        others = {
            name: parse(text, f"estimator.formulas.{name}", own.covariates if own else None)
            for name, text in texts.items()
        }
        if same and self.formulas is None:
            others = {name: each for name, each in same.reader.formulas.items() if name != MAIN}
        reader = reader_of(family, formula, others, self.roles(), "estimator")
        if not isinstance(family, Family) and not same and family.known:
            defaults: Any = {name: family.parameters[name].default for name in family.known}
            return Fitting(reader, family, defaults)
        known = {} if own is None else dict(own.known)
        if own and not same:
            known = {name: value for name, value in known.items() if name not in own.typical}
        typical = same.typical if same else {}
        return Fitting(replace(reader, held=tuple(known)), family, known, typical=typical)
