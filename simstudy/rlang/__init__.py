"""Functions written in R. Start from `script.py`.

R runs as a process of its own, and so needs no library. Embedded, it would share this process's C++
runtime, and conda's R can't be loaded once SciPy has been.
"""
