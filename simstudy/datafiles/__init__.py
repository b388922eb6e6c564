"""Users' data and results files to tables. Start from `read_table` in `reading.py`."""
