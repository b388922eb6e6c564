def picky(y):
    if y[0] > 1:
        raise ValueError("the first value is too large")
    return {"mu": y.mean()}
