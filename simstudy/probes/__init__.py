"""Quantities that are not measures of fits, for experiments."""
