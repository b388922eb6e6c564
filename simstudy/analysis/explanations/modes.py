"""Fits that lie on another peak than the target's."""

import numpy as np

from simstudy.analysis.checks import FEWEST_ESTIMATES
from simstudy.analysis.explanations.suspect import Explanation, Suspect, below_target
from simstudy.analysis.montecarlo import variance_of
from simstudy.analysis.wording import rounded, share_of_fits
from simstudy.arrays import Array


def other_mode(suspect: Suspect) -> Explanation | None:
    sample = suspect.sample
    return _strays(suspect, "other mode", sample.fits.on_other_mode, sample.cell.other_mode)


def rejected_peak(suspect: Suspect) -> Explanation | None:
    what = "lie below a higher peak that the model rejects as spurious"
    return _strays(suspect, "rejected peak", suspect.sample.fits.peak_rejected, what)


def lower_peak(suspect: Suspect) -> Explanation | None:
    what = "are less likely than the target"
    return _strays(suspect, "lower peak", below_target(suspect.sample.fits), what)


def _strays(suspect: Suspect, kind: str, flags: Array | None, what: str) -> Explanation | None:
    """Fits of a kind of their own. Named only if they carry a fair part of the error."""
    sample, stray = suspect.sample, suspect.marked(flags)
    squares = np.square(sample.error)
    if not stray.any() or squares[stray].sum() < 0.05 * squares.sum():
        return None
    clause = f"{share_of_fits(int(stray.sum()), len(stray))} {what}"
    ratio = variance_of(sample.error[~stray]).scaled(1 / sample.law_variance)
    evidence = ""
    if "variance" in suspect.differing and ratio.value > 0 and ratio.used >= FEWEST_ESTIMATES:
        text = rounded(ratio.value, ratio.mcse)
        evidence = f"Without those fits the variance ratio of {sample.estimand.name} is {text}."
    first = int(sample.replicate[stray][0])
    return Explanation(kind, clause, first, evidence, suspect.mended_among(~stray))
