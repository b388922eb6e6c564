"""What follows from a model's density: by its formulas if it has them, else numerically."""
