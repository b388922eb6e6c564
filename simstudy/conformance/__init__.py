"""Checks that a model's sampler, density and formulas describe the same law."""
