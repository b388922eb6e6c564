"""Whether one model can be fitted to another's data."""

from simstudy.generators.pilot import pilot
from simstudy.generators.scenario import Scenario
from simstudy.numerics.domains import Interval
from simstudy.theory.regularity import likelihood_of


def mismatch(generating: Scenario, assumed: Scenario) -> str | None:
    drawn, needed = (vars(pilot(scenario, (1, 1000))) for scenario in (generating, assumed))
    for name, array in needed.items():
        if name not in drawn or drawn[name].shape != array.shape:
            return f"the assumed model needs data `{name}` of a kind that the model doesn't draw"
    if not likelihood_of(assumed).fixed_support:
        return "the assumed model's support moves with its parameters, so it has no sandwich law"
    inner, outer = generating.model.support, assumed.model.support
    # A density puts no mass on an end, and an atom there shows in the draws.
    if (
        inner
        and outer
        and not outer.covers(Interval(inner.low, inner.high, closed=inner.whole, whole=inner.whole))
    ):
        return f"the supports don't fit: the model draws {inner}, and the assumed one needs {outer}"
    if outer and not outer.holds(drawn["y"]).all():
        return f"the supports don't fit: the assumed model needs {outer}"
    counts = [(arrays["y"] % 1 == 0).all() for arrays in (drawn, needed) if "y" in arrays]
    if counts == [False, True]:
        return "the supports don't fit: the assumed model needs whole numbers"
    return None
