"""Every kind of claim, true, false and undecided, on quantities whose values are known."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.analysis.claims import decide
from simstudy.analysis.grid import Analysis
from simstudy.analysis.montecarlo import Z99
from simstudy.analysis.rows import Rows
from simstudy.analysis.vocabulary import read_claims
from simstudy.cli import main
from simstudy.records import ProbeRecord


def fixed(n):
    yield {"quantity": "size", "value": n}
    yield {"quantity": "rough", "value": [1, 1.1, 5], "mcse": 0.1, "theory": 2, "x": [1, 2, 3]}
    yield {"quantity": "missing", "value": float("nan")}
    yield {"quantity": "near_zero", "value": 0.1, "mcse": 0.1}


def halved(y):
    return 0.5 / y.mean()


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Exponential(2): the MLE has bias 2/(n − 1), and `halved` tends to 1."""
    return simstudy.run(
        model="exponential",
        n=[5, 20, 400],
        estimators={"mle": "mle", "halved": halved},
        probes=[fixed],
        replicates=10_000,
        report=False,
        jobs=1,
        out=tmp_path_factory.mktemp("claims") / "study",
    ).findings.rows


def decided(rows, **claim):
    return decide(read_claims([claim])[0], rows)


MLE_5 = {"estimator": "mle", "n": 5}
LARGEST = {"estimator": "mle", "n": "largest"}
CASES = [
    ("met", {"measure": "bias", "where": MLE_5, "between": [0.4, 0.6]}),
    ("not met", {"measure": "bias", "where": MLE_5, "between": [-0.1, 0.1]}),
    ("undecided", {"measure": "bias", "where": MLE_5, "between": [0.49, 0.51]}),
    ("not met", {"measure": "bias", "where": {"estimator": "mle"}, "between": [0.4, 0.6]}),
    ("met", {"measure": "bias", "where": MLE_5, "outside": [-0.1, 0.1]}),
    ("not met", {"measure": "bias", "where": MLE_5, "outside": [0, 1]}),
    ("met", {"measure": "bias", "where": MLE_5, "above": 0.4}),
    ("not met", {"measure": "bias", "where": MLE_5, "above": 0.6}),
    ("met", {"measure": "bias", "where": LARGEST, "below": 0.02}),
    ("not met", {"measure": "bias", "where": {**MLE_5, "n": "smallest"}, "below": 0.02}),
    ("met", {"measure": "mean_estimate", "per": "theory", "where": MLE_5, "between": [1.2, 1.3]}),
    ("met", {"measure": "median_estimate", "where": LARGEST, "between": [1.99, 2.01]}),
    ("met", {"measure": "lr_coverage", "minus": "theory", "where": LARGEST, "above": -0.02}),
    ("undecided", {"measure": "coverage", "above": 0.5}),  # `halved` has no intervals
    ("met", {"measure": "coverage", "unless": {"estimator": "halved"}, "above": 0.5}),
    ("met", {"comparison": "mse", "where": {"n": 400}, "between": [0.95, 1.05]}),
    ("not met", {"comparison": "mse", "where": {"n": 400}, "below": 0}),
    ("met", {"check": "rate", "where": {"estimator": "mle"}, "between": [-0.6, -0.45]}),
    ("not met", {"check": "rate", "where": {"estimator": "mle"}, "between": [-1.1, -0.9]}),
    ("met", {"check": "bias", "where": LARGEST, "verdict": "agrees"}),
    ("not met", {"check": "bias", "where": MLE_5, "verdict": "agrees"}),
    ("met", {"check": "bias", "where": MLE_5, "verdict": "differs"}),
    ("not met", {"check": "limit", "where": LARGEST, "verdict": "agrees"}),
    ("met", {"measure": "bias", "where": {"estimator": "mle"}, "falls_with": "n"}),
    ("not met", {"measure": "bias", "where": {"estimator": "mle"}, "rises_with": "n"}),
    ("met", {"measure": "bias", "falls_with": "estimator"}),
    (
        "met",
        {"measure": "bias", "where": {"estimator": ["halved", "mle"]}, "rises_with": "estimator"},
    ),
    (
        "met",
        {
            "measure": ["variance", "mse"],
            "where": {"estimator": "halved", "n": 400},
            "rises_with": "quantity",
        },
    ),
    ("undecided", {"measure": "bias", "where": MLE_5, "falls_with": "n"}),
    ("met", {"quantity": "size", "per": "n", "between": [0.999, 1.001]}),
    ("not met", {"quantity": "size", "above": 5}),
    ("met", {"quantity": "size", "rises_with": "n"}),
    ("not met", {"quantity": "size", "falls_with": "n"}),
    ("undecided", {"quantity": "rough", "rises_with": "x"}),
    ("met", {"quantity": "rough", "where": {"x": [1, 3]}, "rises_with": "x"}),
    ("not met", {"quantity": "rough", "where": {"x": [3, 1]}, "rises_with": "x"}),
    ("met", {"quantity": "rough", "where": {"value": "largest"}, "minus": "theory", "above": 2}),
    ("met", {"measure": "bias", "per": "size", "where": MLE_5, "between": [0.08, 0.12]}),
    ("undecided", {"quantity": "size", "per": "rough", "above": 0}),  # which of three?
    ("undecided", {"quantity": "size", "per": "near_zero", "outside": [-1, 1]}),
    ("undecided", {"quantity": "size", "per": "theory", "above": 0}),
    ("undecided", {"quantity": "missing", "outside": [0, 1]}),
]


@pytest.mark.parametrize(("outcome", "claim"), CASES)
def test_outcome(rows, outcome, claim):
    decision = decided(rows, **claim)
    assert decision.outcome == outcome, decision
    assert decision.met == (outcome == "met")
    assert decision.found.startswith("undecided") == (outcome == "undecided")


@pytest.mark.parametrize(
    ("claim", "hint"),
    [
        ({"quantity": "sise"}, "Did you mean 'size'"),
        ({"quantity": ["size", "sise"]}, "Did you mean 'size'"),
        ({"quantity": "rough", "where": {"xx": 1}}, "Did you mean 'x'"),
        ({"quantity": "rough", "where": {"x": [1, 7]}}, "Unknown x '7'"),
        ({"quantity": "rough", "unless": {"x": [1, 2, 3]}}, "No row"),
    ],
)
def test_a_claim_without_rows_is_not_met(rows, claim, hint):
    decision = decided(rows, **claim, above=0)
    assert not decision.met
    assert hint in decision.found


def test_a_false_claim_names_its_case(rows):
    found = decided(rows, measure="bias", where={"estimator": "mle"}, below=0.3).found
    assert found.startswith("1 of 3, as 0.")
    assert found.endswith("for n = 5")


number = st.floats(-10, 10)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(number, st.floats(0, 3), number, st.floats(0.01, 5))
def test_a_claim_and_its_opposite_mirror_each_other(value, mcse, low, width):
    reach = Z99 * mcse
    row = {"quantity": "q", "value": value, "mcse": mcse, "theory": 0, "used": 100}
    row |= {"low": value - reach, "high": value + reach}
    rows = Rows(Analysis(None, {}, [], []), [ProbeRecord("p", "", {"model": "m"}, {}, [row])])
    inside, outside = (
        decided(rows, quantity="q", **{test: [low, low + width]}).outcome
        for test in ("between", "outside")
    )
    assert {inside, outside} in ({"met", "not met"}, {"undecided"})
    assert (inside == "met") == (low <= value - reach and value + reach <= low + width)


def test_thin_or_failing_fits_decide_nothing(tmp_path):
    def fragile(y):
        return y.mean() if y[0] < 6 else None

    claims = [{"measure": "bias", "between": [-100, 100]}]
    keys = {"model": "poisson", "n": 5, "claims": claims, "report": False, "jobs": 1}
    thin = simstudy.run(**keys, replicates=10, out=tmp_path / "thin")
    failing = simstudy.run(**keys, estimator=fragile, replicates=500, out=tmp_path / "failing")
    assert "fewer than 30" in thin.claims.found[0]
    assert "fits failed" in failing.claims.found[0]
    assert not thin.claims.met[0]
    assert not failing.claims.met[0]


def test_an_unmet_claim_shows_everywhere(tmp_path, capsys):
    (tmp_path / "study.yaml").write_text(
        "model: exponential\nn: 5\nreplicates: 500\nfigures: {bias: {measure: bias}}\nclaims:\n"
        "  - {claim: '=It is <b>unbiased</b>', measure: bias, between: [-0.1, 0.1]}\n"
        "  - {claim: It is too large, measure: bias, above: 0}\n"
    )
    out = tmp_path / "out"
    assert main([f"experiment={tmp_path}/study.yaml", f"out={out}", "jobs=1"]) == 1
    printed = capsys.readouterr().out
    assert "Not met: =It is <b>unbiased</b>." in printed
    assert "Of 2 claims: 1 met and 1 not met." in printed
    table = pd.read_csv(out / "claims.csv")
    assert list(table) == ["claim", "expected", "found", "met"]
    assert table.met.tolist() == simstudy.load(out).claims.met.tolist() == [False, True]
    assert table.claim[0] == "'=It is <b>unbiased</b>"
    page = (out / "report.html").read_text()
    assert page.index("Not met: =It is &lt;b&gt;unbiased") < page.index('id="verdicts"')
    assert "Not met" in simstudy.load(out)._repr_html_()
    assert main(["report", str(out)]) == 1
