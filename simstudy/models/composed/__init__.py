"""The parts that a regression is made of: families, wrappers round them, and covariates."""
