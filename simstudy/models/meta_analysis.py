"""A meta-analysis or meta-regression: a regression whose rows have known variances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.models.base import Values
from simstudy.models.composed.building import parts_of
from simstudy.models.composed.covariates import Covariate, Cycle
from simstudy.models.composed.families import Studies
from simstudy.models.composed.keys import law_of
from simstudy.models.regression import Regression
from simstudy.numerics.domains import Positive
from simstudy.settings import number
from simstudy.validation import as_number

COLUMN = "v"


class MetaAnalysis(Regression):
    """n studies, each with an estimate y of its own true effect and a known variance v."""

    @classmethod
    def split_values(cls, values: Values) -> tuple[dict[str, Any], dict[str, Any]]:
        given, own = values.get("variances"), {k: v for k, v in values.items() if k != "variances"}
        fields, truth = parts_of(own | {"family": Studies}, _variances(given))
        settings = {key: value for key, value in fields["keys"].items() if key != "family"}
        return fields | {"keys": settings | {"variances": given}}, truth


def _variances(given: Any) -> Covariate | str:
    """What is drawn, or the name of a covariate."""
    key = "model.variances"
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list) and given else [given]
        if len(listed) == 1 and isinstance(as_number(listed[0]), str):
            return str(listed[0])
        return Covariate((COLUMN,), Cycle(tuple(number(v, Positive(), key) for v in listed)))
    law = law_of(given, key)
    if not law.quantile(np.array([1e-12]))[0] > 0:
        raise InputError(f"{key} must be a distribution of positive numbers, such as lognorm.")
    return Covariate((COLUMN,), law)
