"""A finished figure, apart from the libraries that drew it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    title: str
    caption: str
    png: bytes
    pdf: bytes

    @property
    def files(self) -> dict[str, bytes]:
        return {f"figures/{self.name}.png": self.png, f"figures/{self.name}.pdf": self.pdf}
