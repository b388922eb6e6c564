"""A regression by formula on real data: its keys, its fit, its words and data like it."""
