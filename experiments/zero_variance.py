"""The likelihood ratio for a variance of 0, from the p-value that each fit stores."""

from scipy.stats import chi2


def share_at_zero(fits):
    return (fits.estimate == 0).mean()


def rejected_by_chi2(fits):
    """The stored p-value is the mixture's, and so half of that of χ²₁."""
    return (2 * fits.p_value <= 0.05).mean()


def mean_ratio(fits):
    return chi2.isf((2 * fits.p_value).clip(upper=1), 1).mean()
