"""Where the true values live: scenarios, their theory, their data and their fits."""
