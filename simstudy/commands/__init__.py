"""One file for each command, shared by the command line and the Python functions."""
