"""A measure that the published study reports."""


def too_small(fits):
    """The share of estimates below their target."""
    return (fits.estimate < fits.target).mean()
