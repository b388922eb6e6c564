"""Every family, against the fits that from_r.R made of ward.csv."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from regressions import fitted

from simstudy.records import Status

HERE = Path(__file__).parent
WARD = pd.read_csv(HERE / "ward.csv")
FROM_R = json.loads((HERE / "from_r.json").read_text())
KINDS = ("profile_low", "profile_high", "sandwich_se")


@pytest.mark.parametrize("case", FROM_R)
def test_a_fit_agrees_with_r(case):
    r = FROM_R[case]
    kinds = {"inference": ["wald", "profile", "score"]} if "joint" in r else {}
    hypotheses = {"g": ["g[T.b]", "g[T.c]"]} if kinds else None
    table = fitted(WARD, r["names"], hypotheses, **r["keys"] | kinds)
    ours = table.loc[r["names"]]
    assert table.attrs["status"] is Status.CONVERGED
    assert table.attrs["loglik"] == pytest.approx(r["loglik"], abs=1e-7)
    for column in ("estimate", "se", *(kind for kind in KINDS if kind in r)):
        # glm.nb's SE of the size holds the coefficients fixed, so it is left out.
        theirs = np.array(r[column], float)
        gaps = (np.abs(ours[column] - theirs) / ours["se"]).to_numpy()[np.isfinite(theirs)]
        assert gaps.max() < 1e-4, column
    for kind, p_value in r.get("joint", {}).items():
        assert table.loc["g", f"{kind}_p_value"] == pytest.approx(p_value, rel=1e-5)
        if kind != "wald":
            assert list(ours[f"{kind}_p_value"]) == pytest.approx(r[f"{kind}_p_value"], rel=1e-5)
