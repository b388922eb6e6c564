"""From a NumPy formula to machine code for its value and its exact derivatives."""
