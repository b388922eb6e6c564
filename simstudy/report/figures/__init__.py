"""The figures. To add a kind, write a module with `draw(analysis)` and list it in `kinds.py`."""
