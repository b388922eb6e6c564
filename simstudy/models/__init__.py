"""The model contract, and one file for each model. `poisson.py` is the one to imitate."""
