"""Run the experiments named, or all, and put a small copy of each figure into gallery.md."""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import simstudy
from simstudy.analysis.vocabulary import Figure
from simstudy.report.page import figure_names
from simstudy.spec.locations import option_files

DOCS = Path(__file__).parent
WIDEST = 1200
OPENING = """# Gallery

The figures of the [experiments](experiments.md) at their defaults. A run writes them at full size,
as PNG and PDF, under `figures/`. `python docs/gallery.py [NAME …]` makes this page and its images.
"""


def section(name: str, folder: Path) -> str:
    study = simstudy.run(experiment=name, out=folder / name)
    config = study.folder.config
    parts = [f"## {config['title']}", f"`experiment={name}`. {config['statement'].strip()}"]
    usual = figure_names((study.path / "report.html").read_text("utf-8"))[:1]
    for figure in study.findings.figures or [Figure(own, "", "", ()) for own in usual]:
        image = Image.open(study.path / "figures" / f"{figure.name}.png").convert("RGB")
        image.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
        place = f"gallery/{name}-{figure.name}.png"
        image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
            DOCS / place, optimize=True
        )
        parts += [f"![{figure.title or figure.name}]({place})", figure.caption]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    page = DOCS / "gallery.md"
    stored = re.split(r"\n(?=## )", page.read_text("utf-8"))[1:]
    sections = {re.findall(r"`experiment=(\w+)`", text)[0]: text for text in stored}
    with TemporaryDirectory() as folder:
        for name in sys.argv[1:] or option_files("experiment"):
            for old in DOCS.glob(f"gallery/{name}-*.png"):
                old.unlink()
            sections[name] = section(name, Path(folder))
    kept = [sections[name] for name in option_files("experiment") if name in sections]
    page.write_text("\n".join([OPENING, *kept]), "utf-8")
