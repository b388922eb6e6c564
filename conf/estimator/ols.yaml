name: ols
