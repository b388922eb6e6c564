"""A sentence is printed only where the cell's own numbers show it."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_results import Results, cell

import simstudy
from simstudy.analysis.grid import analyse_results
from simstudy.records import Status
from simstudy.report.answers import answers

Z = 1.959964
LAWS = {  # of √n·error, with mean 0 and variance 1 unless an edge or a mode is added
    "normal": lambda rng, n, count: rng.standard_normal(count),
    "student": lambda rng, n, count: rng.standard_t(3, count) / 3**0.5,
    "skewed": lambda rng, n, count: rng.exponential(1, count) - 1,
    "rare": lambda rng, n, count: (rng.poisson(n / 300, count) - n / 300) / (n / 300) ** 0.5,
    "edge": lambda rng, n, count: np.maximum(rng.standard_normal(count), -3 / n**0.5),
    "modes": lambda rng, n, count: rng.standard_normal(count) + 15 * (rng.random(count) < 0.02),
}


def random_series(rng):
    """Cells of one law along n, with a bias, standard errors, limits and failures of any kind."""
    law, count = rng.choice(list(LAWS)), rng.choice([25, 400, 3000], p=[0.1, 0.3, 0.6])
    bias, power = rng.choice([0, 0, 0, 1, -8]), rng.choice([0, 0.5, 1, 1])
    spread, se_factor = rng.choice([1, 1, 1, 1.5]), rng.choice([1, 1, 0.6, 1.6])
    errors, limits = (
        rng.choice(["steady", "steady", "noisy", "following", "missing"]),
        rng.choice([0, 0, 0.5, 1, 2]),
    )
    failing = rng.choice([0, 0, 0, 0.005, 0.05, 0.6])
    fading = rng.choice([-1, 0, 1])
    for n in (10, 40, 160, 640)[rng.integers(3) :]:
        z = LAWS[law](rng, n, count)
        estimate = spread * z / n**0.5 + bias / n**power
        se = se_factor / n**0.5 * np.ones(count)
        se *= {
            "noisy": np.sqrt(rng.chisquare(3, count) / 3),
            "following": np.exp(0.4 * z.clip(-3, 3)),
            "missing": np.where(rng.random(count) < 0.1, np.nan, 1),
        }.get(errors, 1)
        status = np.zeros(count, np.int8)
        if law in ("rare", "edge"):
            status[z == z.min()], se[z == z.min()] = Status.BOUNDARY, np.nan
        # The largest estimates fail, which biases the rest.
        share = min(failing * (n / 40) ** fading, 0.9)
        failed = np.argsort(-z)[: int(share * count)]
        status[failed] = rng.choice([Status.NO_MAXIMUM, Status.ERROR, Status.SINGULAR], len(failed))
        estimate[failed] = np.nan
        given = {}
        if limits:  # lopsided, and made without the standard errors
            reach = limits * Z / n**0.5
            given = {"low": estimate - 0.85 * reach, "high": estimate + 1.15 * reach}
        modes = (z > 8) & (law == "modes")
        yield cell(estimate, 0, 1 / n, n, se=se, status=status, on_other_mode=modes, **given)


class Facts:
    """What the fits of one cell show, worked out without the package."""

    def __init__(self, record, fits):
        kept = np.isfinite(fits.estimate[:, 0])
        self.n, self.failed = record.keys["n"], 1 - kept.mean() > 0.0100001
        self.error, self.se = fits.estimate[kept, 0], fits.se[kept, 0]
        self.z, self.other = self.error * self.n**0.5, fits.on_other_mode[kept]
        self.on_edge, self.statuses = fits.status[kept] == Status.BOUNDARY, fits.status[~kept]
        self.from_se = fits.low is None
        self.width = 2 * Z * self.se if self.from_se else (fits.high - fits.low)[kept, 0]
        self.commonest = max(Counter(self.error).values()) / len(self.error)

    @property
    def width_ratio(self):
        return np.sqrt(np.nanmean(self.width**2)) / (2 * Z) / self.error.std()


def number(text):
    return float(text.replace("−", "-").replace(",", ""))


NUMBER = r"(−?[\d.]+(?:e[-+]\d+)?)"
SENTENCES = {
    rf"centre on {NUMBER}, not on": lambda f, x: f.error.mean() / number(x) > 0.45,
    r"\(([\d,]+) of [\d,]+\) lie on the boundary": lambda f, k: f.on_edge.sum() == number(k),
    r"\(([\d,]+) of [\d,]+\) lie on another mode": lambda f, k: f.other.sum() == number(k),
    r"\(([\d,]+) of [\d,]+\) have no interval": lambda f, k: np.isnan(f.width).sum() == number(k),
    r"are discrete": lambda f: f.commonest >= 0.04 and len(set(f.error)) < 40,
    r"standard errors of theta are \S+ too small": lambda f: f.from_se and f.width_ratio < 1,
    r"standard errors of theta are \S+ too large": lambda f: f.from_se and f.width_ratio > 1,
    r"intervals of theta are \S+ too narrow": lambda f: f.width_ratio < 1,
    r"intervals of theta are \S+ too wide": lambda f: f.width_ratio > 1,
    r"vary from fit to fit": lambda f: f.from_se and np.nanstd(f.se) > 0.1 * np.nanmean(f.se),
    r"move with the estimate": lambda f: (
        f.from_se and stats.spearmanr(f.error, f.se, nan_policy="omit")[0] > 0.2
    ),
    r"are skewed": lambda f: abs(stats.skew(f.z[~f.other])) > 0.5,
    r"heavy (?:right |left )?tail": lambda f: stats.kurtosis(f.z[~f.other]) > 2,
    r"small-sample bias": lambda f: abs(f.z.mean()) > 0.1,
    r"Most of the failed fits": lambda f: np.bincount(f.statuses).max() > len(f.statuses) / 2,
    r"(?:fails|claimed)(?:, partly)? because|is (?:partly )?because (?!.{,50}no estimate)": (
        lambda f: not f.failed
    ),
}
TRENDS = {
    rf"falls like 1/n \(about {NUMBER}/n": lambda cells, c: (
        not any(f.failed for f in cells[-2:])
        and all(0.5 < f.error.mean() * f.n / number(c) < 2 for f in cells[-2:])
    ),
    rf"log axes is {NUMBER}": lambda cells, slope: not any(f.failed for f in cells[-3:]),
    r"not shrinking": lambda cells: (
        not any(f.failed for f in cells[-2:])
        and np.median(abs(cells[-1].error)) > 0.75 * np.median(abs(cells[-2].error))
    ),
    r"Too many fits failed": lambda cells: any(f.failed for f in cells[-3:]),
}


def test_every_sentence_is_shown_by_the_numbers_of_its_cell():
    rng, seen = np.random.default_rng(5), Counter()

    def verify(claims, text, facts):
        for pattern, holds in claims.items():
            for found in re.finditer(pattern, text):
                seen[pattern] += 1
                assert holds(facts, *found.groups()), (found[0], text)

    for _ in range(1000):
        pairs = list(random_series(rng))
        facts = {record.keys["n"]: Facts(record, fits) for record, fits in pairs}
        [answer] = answers(analyse_results(Results(pairs)), 1)
        for statement in answer.statements:
            largest = re.match(r"At n = (?:\d+, )*(?:\d+ and )?(\d+)", statement.text)[1]
            verify(SENTENCES, f"{statement.text} {statement.detail}", facts[int(largest)])
        verify(TRENDS, " ".join(answer.remarks), list(facts.values()))
    assert [pattern for pattern in SENTENCES | TRENDS if not seen[pattern]] == []


def said(*pairs):
    [answer] = answers(analyse_results(Results(list(pairs))), 1)
    return " ".join([*(f"{s.text} {s.detail}" for s in answer.statements), *answer.remarks])


def words(folder, **keys):
    return " ".join(str(simstudy.run(out=folder, report=False, jobs=1, **keys)).split())


def test_failed_fits_give_no_rate_and_no_cause(tmp_path):
    model = {"name": "rainfall", "capacity": 1}
    text = words(tmp_path / "small", model=model, n=[20, 100])
    assert "have no estimate" in text
    assert not re.search("because|falls like", text)


def test_failures_name_a_given_start(tmp_path):
    keys = {"estimator.start": [0.5, 1e6, 2e6, 1, 1]}
    text = words(tmp_path / "far", model="free_mixture", n=100, replicates=20, **keys)
    assert "Every climb began at estimator.start=[0.5,1000000,2000000,1,1]" in text


def test_the_constant_of_a_bias_comes_from_the_sizes_without_failures():
    rng = np.random.default_rng(3)
    errors = {n: rng.normal(2 / n, n**-0.5, 50_000) for n in (4, 10, 100)}
    errors[4] = np.where(errors[4] > 0, np.nan, errors[4])
    text = said(*(cell(error, 0, 1 / n, n) for n, error in errors.items()))
    assert text.startswith("At n = 4 the normal law fails. ")
    assert "that is because the estimates of theta have a small-sample bias" in text
    assert 1.7 < float(re.search(r"about ([\d.]+)/n", text)[1]) < 2.3


@pytest.mark.parametrize(
    "model", [{"name": "bernoulli", "p": 0.001}, {"name": "poisson", "rate": 0.002}]
)
def test_a_rare_event_is_discrete_and_not_off_centre(model, tmp_path):
    text = words(tmp_path / "rare", model=model, n=100)
    assert re.search(r"fails because the estimates of \w+ are discrete", text)
    assert "centre on" not in text


def test_a_true_value_on_an_edge_is_blamed_on_the_edge():
    z = np.random.default_rng(1).standard_normal(10_000)
    status = np.where(z < 0, Status.BOUNDARY, Status.CONVERGED).astype(np.int8)
    assert re.search(
        r"fails because .{,40} lie on the boundary", said(cell(z.clip(0), status=status))
    )


def test_given_limits_are_blamed_and_not_the_errors_beside_them():
    z = np.random.default_rng(1).standard_normal(10_000)
    text = said(cell(z, se=0.5, low=z - Z / 1.25, high=z + Z / 1.25 + 0.2))
    assert "standard errors" not in text
    assert re.search(r"because the intervals of theta are 1[3-7].\d% too narrow", text)
    by_t = said(cell(z, se=0.5, low=z - 1.05, high=z + 1.05))
    assert re.search(r"standard errors of theta are (49|50).\d% too small", by_t)


def test_analyse_blames_only_what_made_the_intervals(tmp_path):
    z = np.random.default_rng(2).standard_normal(10_000)
    frame = pd.DataFrame({"b": z, "se": 0.5, "lower": z - 0.3, "upper": z + 4})
    columns = {"estimate": "b", "se": "se", "truth": 0, "report": False}
    given = simstudy.analyse(frame, low="lower", high="upper", out=tmp_path / "a", **columns)
    made = simstudy.analyse(frame[["b", "se"]], out=tmp_path / "b", **columns)
    given, made = (" ".join(str(study).split()) for study in (given, made))
    assert "don't cover as claimed" in given
    assert "standard errors of" not in given
    assert "because the standard errors" in made


@pytest.mark.parametrize("is_rejected", [False, True])
def test_fits_on_a_lower_peak_are_no_heavy_tail(is_rejected):
    z, stray = np.random.default_rng(1).standard_normal(10_000), np.arange(10_000) < 150
    ratio = np.where(stray, -400.0, 1)
    text = said(cell(z + 300 * stray, lr_statistic=ratio, peak_rejected=stray & is_rejected))
    cause = "lie below a higher peak" if is_rejected else "are less likely than the target"
    assert f"because about 2% of fits (150 of 10,000) {cause}" in text
    assert "tail" not in text
    assert ("search missed" in text) != is_rejected
