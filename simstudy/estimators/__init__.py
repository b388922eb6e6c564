"""The estimator contract, and one file for each estimator."""
