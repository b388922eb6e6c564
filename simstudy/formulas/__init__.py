"""Regression formulas: from text to the columns of a batch of design matrices."""
