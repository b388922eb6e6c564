"""The built-in probes by name."""

from collections.abc import Callable
from typing import Any

from simstudy.probes import (
    divergence,
    em,
    information,
    invariance,
    laws,
    likelihoods,
    maxima,
    orders,
    sufficiency,
)

PROBES: dict[str, Callable[..., Any]] = {
    name: function
    for module in (
        likelihoods,
        maxima,
        information,
        divergence,
        sufficiency,
        invariance,
        em,
        laws,
        orders,
    )
    for name, function in vars(module).items()
    if hasattr(function, "declaration")
}
