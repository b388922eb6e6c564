"""A model's defaults are the true values of a study. None of them is known of real data."""

from collections.abc import Collection, Mapping
from dataclasses import MISSING
from math import isfinite, isinf
from typing import Any

import numpy as np

from simstudy.errors import InputError
from simstudy.models.base import Model
from simstudy.models.scipy import CIRCULAR, ScipyFamily
from simstudy.numerics.domains import Interval, Simplex
from simstudy.phrases import listed

SCALED_BY_SHAPES = ("loguniform", "reciprocal")


def for_real_data(
    model_class: type[Model], values: Mapping[str, Any], typed: Collection[str]
) -> dict[str, Any]:
    """The model's keys, holding only what the user holds. Other values only give shapes."""
    values = dict(values)
    if "known" not in typed:
        domains, given = model_class.declared_parameters(), set(typed)
        labels = {domain.label or key: key for key, domain in domains.items()}
        values["known"] = [
            name
            for name in _names(values.get("known"))
            if (key := name if name in domains else labels.get(name.rstrip("0123456789"), name))
            in given
            or (key in domains and domains[key].whole)
        ]
    if issubclass(model_class, ScipyFamily):
        values["params"] = _scipy_parameters(values, "params" in typed)
    return values | _stand_ins(model_class, values, typed)


def require_settings(
    model_class: type[Model], name: str, values: Mapping[str, Any], given: Collection[str]
) -> None:
    """A number of the law that neither the class nor the data state must come from the user."""
    lacking = [
        f"model.{key}"
        for key, field in model_class.setting_fields().items()
        if field.default is field.default_factory is MISSING
        and isinstance(values.get(key), int | float)
        and key not in given
    ]
    if lacking:
        them = "them" if lacking[1:] else "it"
        raise InputError(
            f"model={name} doesn't estimate {listed(lacking)}, and the data don't tell {them}. "
            f"Give {them}, as in {lacking[0]}=NUMBER."
        )


def _names(known: Any) -> list[str]:
    return [known] if isinstance(known, str) else list(known or ())


def _scipy_parameters(values: Mapping[str, Any], are_typed: bool) -> Any:
    """Every shape, and `loc` and `scale` unless the family's support fixes them."""
    from scipy import stats  # slow to import, and no other model needs it

    name, params = str(values["distribution"]), values["params"]
    family: Any = getattr(stats, name, None)
    if not (hasattr(family, "shapes") and isinstance(params, Mapping)):
        return params  # building the model says what is wrong
    shapes = (family.shapes or "").replace(",", " ").split()
    defaults = {}
    if hasattr(family, "pdf"):
        if isinf(family.a) and isinf(family.b) and name not in SCALED_BY_SHAPES:
            defaults["loc"] = 0.0
        if isinf(family.b - family.a) and name not in (*CIRCULAR, *SCALED_BY_SHAPES):
            defaults["scale"] = 1.0
        if not (defaults or shapes):
            defaults = {"loc": 0.0, "scale": 1.0}
    domains = ScipyFamily(name, (*shapes, *defaults)).parameters
    params = params if are_typed else {}
    for place, shape in enumerate(shapes):
        if domains[shape].whole or shape in _names(values["known"]):
            if shape not in params:
                raise InputError(f"Give {shape} its value, as in model.params={{{shape}:5}}.")
        else:
            defaults[shape] = _inside(domains[shape], 0, place)
    return defaults | dict(params)


def _stand_ins(
    model_class: type[Model], values: Mapping[str, Any], typed: Collection[str]
) -> dict[str, Any]:
    """Values for the parameters that have none, or none of the length that is asked for."""
    domains = model_class.declared_parameters()
    known = _names(values.get("known"))
    stand_ins: dict[str, Any] = {}
    for place, (key, domain) in enumerate(domains.items()):
        length = domain.length
        if isinstance(length, str):
            given = [values[k] for k in typed if k in domains and domains[k].length == length]
            length = values.get(length) or next((len(v) for v in given if type(v) is list), None)
        value = values.get(key)
        is_sized = isinstance(length, int | float) and 0 < length <= 200
        has_misfit = is_sized and np.shape(value) != (length,)  # type: ignore[arg-type]
        if key in typed or key in known or not (value is None or has_misfit):
            continue
        if is_sized or domain.length is None:
            stand_ins[key] = _inside(domain, int(length or 0), place)
        if any(str(name).rstrip("0123456789") == (domain.label or key) for name in known):
            raise InputError(f"model.known holds a part of {key}, so model.{key} needs its values.")
    return stand_ins


def _inside(domain: Interval, length: int, place: int) -> Any:
    """A number, or so many. They differ, as equal ones can make components coincide."""
    sizes = 1 + 0.1 * place + np.arange(length or 1) / (length or 1)
    if isinstance(domain, Simplex):
        sizes /= sizes.sum()
    elif isfinite(domain.high - domain.low):
        sizes = domain.low + (domain.high - domain.low) * sizes / (1 + sizes)
    elif isfinite(domain.low) or isfinite(domain.high):
        sizes = domain.low + sizes if isfinite(domain.low) else domain.high - sizes
    return sizes.tolist() if length else float(sizes[0])
