"""Reading one number of a study's summary, and holding it against a known value."""

import math


def measured(study, measure, **keys):
    rows = study.summary[study.summary.measure == measure]
    for key, value in keys.items():
        rows = rows[rows[key.replace("__", ".")] == value]
    [row] = rows.itertuples()
    return row


def assert_near(row, expected, its_mcse=0.0):
    assert abs(row.value - expected) <= 4 * math.hypot(row.mcse, its_mcse), (row, expected)
