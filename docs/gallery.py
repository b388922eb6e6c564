"""Run every experiment, and write gallery.md with a small copy of each figure."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

import simstudy
from simstudy.spec.locations import option_files

DOCS = Path(__file__).parent
WIDEST = 1200
OPENING = """# Gallery

The figures of the [experiments](experiments.md) at their defaults. A run writes them at full size,
as PNG and PDF, under `figures/`. `python docs/gallery.py` makes this page and its images.
"""


def section(name: str, folder: Path) -> str:
    study = simstudy.run(experiment=name, out=folder / name)
    config = study.folder.config
    parts = [f"## {config['title']}", f"`experiment={name}`. {config['statement'].strip()}"]
    for figure in study.findings.figures:
        image = Image.open(study.path / "figures" / f"{figure.name}.png").convert("RGB")
        image.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
        place = f"gallery/{name}-{figure.name}.png"
        image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
            DOCS / place, optimize=True
        )
        parts += [f"![{figure.title or figure.name}]({place})", figure.caption]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (DOCS / "gallery").mkdir(exist_ok=True)
    for old in (DOCS / "gallery").glob("*.png"):
        old.unlink()
    with TemporaryDirectory() as folder:
        sections = [section(name, Path(folder)) for name in option_files("experiment")]
    (DOCS / "gallery.md").write_text("\n".join([OPENING, *sections]), "utf-8")
