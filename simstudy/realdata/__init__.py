"""One data set, real or replayed from a study: its fit, intervals, words and pictures."""
