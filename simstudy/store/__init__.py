"""A study's folder: what is in it, and how it is read and safely written."""
