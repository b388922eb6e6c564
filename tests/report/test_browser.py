"""The report as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from synthetic_results import Results, normal_cell, two_mode_cell

from simstudy.study import publish

CHROMIUM = shutil.which("chromium")
WIDTHS = (1280, 375)
# Headless windows have a least width, so the page is measured in frames.
FRAMES = """
<body>{frames}<script>
onload = () => {{
  const found = [...document.querySelectorAll("iframe")].map(frame => {{
    const page = frame.contentDocument, root = page.documentElement;
    page.querySelectorAll("details").forEach(details => details.open = true);
    const base = page.querySelector("msup > :first-child").getBoundingClientRect();
    const power = page.querySelector("msup > :last-child").getBoundingClientRect();
    const main = page.querySelector("#tables .scroll");
    return {{
      overflow: root.scrollWidth - root.clientWidth,
      images: [...page.images].map(i => i.naturalWidth && i.getBoundingClientRect().width),
      hidden: main.scrollWidth - main.clientWidth,
      raised: power.bottom < base.bottom,
      answer: page.querySelector("#factors, #comparison, #verdicts").getBoundingClientRect().top,
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
    }};
  }});
  document.body.innerHTML = "<pre>" + JSON.stringify(found) + "</pre>";
}};
</script>
"""


def main_job(rng):
    return [two_mode_cell(rng, 100, 0.01), two_mode_cell(rng, 1000, 0)]


def two_hundred_cells(rng):
    return [
        normal_cell(rng, n, 200, shift=a / n, keys={"estimator": name, "model.a": a, "model.b": b})
        for a in range(5)
        for b in range(5)
        for n in (10, 30, 100, 300)
        for name in ("short", "a_label_too_long_for_a_phone_" * 3)
    ]


def measure_in_browser(folder):
    frames = "".join(f'<iframe src="report.html" width={w} height=800></iframe>' for w in WIDTHS)
    (folder / "frames.html").write_text(FRAMES.format(frames=frames))
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={folder / 'profile'}", "--dump-dom"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium won't start as root without it
    command = [CHROMIUM, *flags, (folder / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))


@pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")
@pytest.mark.parametrize("study", [main_job, two_hundred_cells])
def test_the_report_fits_a_desktop_and_a_phone(study, tmp_path):
    publish(Results(study(np.random.default_rng(31)), tmp_path), report=True)
    assert (tmp_path / "report.html").stat().st_size < 5e6
    for width, found in zip(WIDTHS, measure_in_browser(tmp_path), strict=True):
        assert found["overflow"] == found["loaded"] == 0
        assert len(found["images"]) == len(list(tmp_path.glob("figures/*.png"))) > 0
        assert all(0.3 * width < image <= width for image in found["images"])
        assert found["raised"]
        assert not (found["hidden"] and study is main_job and width == max(WIDTHS))
        assert found["answer"] < 600
