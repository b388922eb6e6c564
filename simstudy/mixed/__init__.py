"""Linear mixed models with one grouping factor. Meta-analysis is the case of known variances.

A cluster has y ~ N(Xβ, σ²V), with V = W⁻¹ + ZΔZᵀ and Δ = ΛΛᵀ. R data sets are fitted at once, each
with N rows, G clusters, p coefficients and q random effects; k is p + 1.
"""
