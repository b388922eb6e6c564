"""Machine code: loops written in Python, and the linking and caching of all that is compiled."""
