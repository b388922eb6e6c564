"""Pictures of one data set's fit. Start from `plates` in `kinds.py`."""
