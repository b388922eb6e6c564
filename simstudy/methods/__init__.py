"""Estimators with their kinds of inference: from data sets to answers."""
