"""A finished figure, apart from the libraries that drew it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Picture:
    name: str  # of its files
    title: str
    caption: str
    png: bytes
    pdf: bytes
