"""Format 1 as today's. Its fits need nothing: they only have fewer columns."""

from typing import Any


def upgraded_cell(cell: dict[str, Any]) -> dict[str, Any]:
    """An entry of theory.json. Without null values, its fits go on without p-values."""
    if "kinds" in cell:
        return cell
    from_likelihood = cell["maximises_likelihood"]
    added = {
        "pseudo_true": cell["misspecified"],
        "lacks": ["p_value", *(["wald_p_value"] if from_likelihood else ["se", "low", "high"])],
    }
    parameters = [estimand["target"] for estimand in cell["estimands"] if not estimand["derived"]]
    return cell | {
        "estimands": [estimand | added for estimand in cell["estimands"]],
        "kinds": ["wald"] if from_likelihood else [],
        "centre": parameters if from_likelihood else None,
    }
