"""The parts of `simstudy check`."""
