"""Sentences about a series as a whole: what happens as n grows, and what theory assumes."""

from collections.abc import Iterator, Sequence
from math import ceil, inf

from simstudy.analysis.checks import MOST_FAILURES, TOO_MANY_FAILURES, Check, Verdict, overall
from simstudy.analysis.series import Series, Stall
from simstudy.analysis.wording import power_of_n, rounded, scaled_error, sentence, short
from simstudy.phrases import key_text, listed
from simstudy.records import Assumption


def trends(series: Series) -> Iterator[str]:
    last = series.cells[-1]
    names = [estimand.name for estimand in last.main]
    first = series.agrees_from
    if first and len(series.cells) > 1:
        smallest = ", the smallest size studied" if first is series.cells[0] else ""
        subject = "The checks that apply" if last.record.no_law else "All checks"
        yield f"{subject} agree from n = {key_text(first.n)}{smallest}."
    stalls = [stall for name in names if (stall := series.stall(name))]
    yield from map(_stall, stalls[:3])
    shrinking = [name for name in names if name not in {stall.parameter for stall in stalls}]
    yield from _rates(series, [check for check in series.rates if check.parameter in shrinking])
    biased = {
        check.parameter
        for cell in series.cells
        for check in cell.checks
        if check.name == "bias" and check.verdict is Verdict.DIFFERS
    }
    constants = [
        f"{rounded(constant.value, max(constant.mcse, abs(constant.value) / 5))}/n for {name}"
        for name in names
        if name in biased and (constant := series.bias_times_n(name))
    ]
    if constants:
        yield (
            f"The bias falls like 1/n (about {listed(constants)}), faster than the standard error."
        )
    yield from _predicted_bias(series, names)


def _predicted_bias(series: Series, names: Sequence[str]) -> Iterator[str]:
    """Only where it matters at some size of the study."""
    predicted = {name: found for name in names if (found := series.predicted_bias(name))}
    if predicted:
        worst = max(predicted, key=lambda name: predicted[name][1])
        constant, size = predicted[worst]
        if (series.cells[0].n or 0) < size < inf:
            digits = 10 ** max(len(str(ceil(size))) - 2, 0)
            others = ", as do the others" if len(names) == len(predicted) > 1 else ""
            yield (
                f"To second order the bias of {worst} is {short(constant, 2)}/n. It becomes "
                f"negligible by n = {key_text(ceil(size / digits - 1e-6) * digits)}{others}."
            )


def background(series: Series) -> Iterator[str]:
    last = series.cells[-1]
    record = last.record
    start = record.estimator_settings.get("start") if record.maximises_likelihood else None
    if start is not None and any(cell.failures for cell in series.cells):
        yield f"Every climb began at estimator.start={key_text(start)}, so try another start."
    if record.no_law:
        yield sentence(record.no_law)
    for estimand in last.main:
        if limit := estimand.limit:
            yield f"The limit law of {scaled_error(estimand)} is scipy.stats.{limit.distribution}."
    if targets := [
        f"{e.name} = {rounded(e.target, e.target_mcse)}" for e in last.main if e.pseudo_true
    ]:
        law = "" if record.no_law else " and the limit law has the sandwich covariance"
        yield (
            f"The fitted model is not the true one, so the target is the pseudo-true value "
            f"({listed(targets)}){law}."
        )
    # A broken assumption explains a verdict and never makes one.
    if record.no_law or any(cell.verdict is not Verdict.AGREES for cell in series.cells):
        for assumption, how in record.broken.items():
            told = how == record.no_law or assumption == Assumption.RIGHT_MODEL
            assumed = f"The theorem assumes {assumption}, which fails here."
            yield assumed if told else f"{assumed} {sentence(how)}"
    ratios = {e.name: last.measures[e.name].get("variance_ratio") for e in last.main}
    known = [f"{rounded(r.value, r.mcse)} for {name}" for name, r in ratios.items() if r and r.used]
    if known and not record.maximises_likelihood and last.failure_share <= MOST_FAILURES:
        yield (
            f"This estimator maximises no likelihood, so it is judged by its own spread. At n = "
            f"{key_text(last.n)} the ratio of its variance to the MLE's asymptotic one is "
            f"{listed(known)}."
        )


def _stall(stall: Stall) -> str:
    if stall.tends_to:
        return (
            f"The error of {stall.parameter} is not shrinking: the estimates seem to tend to "
            f"{rounded(stall.tends_to.value, stall.tends_to.mcse)}, not to {short(stall.target)}."
        )
    if stall.slope.low > 0.15:
        return f"The error of {stall.parameter} grows, like {power_of_n(stall.slope.value)}."
    return f"The error of {stall.parameter} is not shrinking."


def _rates(series: Series, rates: list[Check]) -> Iterator[str]:
    """One sentence, which gives only the slopes that it is about."""
    verdict = overall(rates)
    about = [check for check in rates if check.verdict is verdict]
    if verdict is Verdict.NOT_APPLICABLE:
        return
    if any(check.reason == TOO_MANY_FAILURES for check in about):
        yield "Too many fits failed for a verdict on how the error shrinks."
        return
    slopes = listed(
        rounded(check.measured.value, check.measured.mcse)
        + (f" for {check.parameter}" if len(series.rates) > 1 else "")
        for check in about
    )
    opening = {
        Verdict.DIFFERS: "The error does not shrink like 1/√n over the largest sizes",
        Verdict.UNDECIDED: "It is undecided whether the error shrinks like 1/√n",
        Verdict.AGREES: "The error shrinks like 1/√n",
    }[verdict]
    limit = next((e.limit for e in series.cells[-1].main if e.limit), None)
    predicted = f"; the limit law predicts {short(-limit.rate)}" if limit else ""
    yield f"{opening}: its slope against n on log axes is {slopes}{predicted}."
