"""Simulation studies that know the theory."""
