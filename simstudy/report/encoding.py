"""Text for an output that may lack mathematical signs, as a redirected one on Windows does."""

import codecs
import sys
import unicodedata

_PLAIN = {
    **{"−": "-", "–": "-", "—": "-", "⁻": "^-", "…": "...", "→": "->", "√": "sqrt ", "∞": "inf"},
    **{"≤": "<=", "≥": ">=", "≈": "~", "∼": "~", "±": "+/-", "×": "x", "·": "*", "²": "^2"},
}


def printable(text: str) -> str:
    """`text`, with whatever `print` would fail on spelled out."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, __name__).decode(encoding)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    name = unicodedata.name(sign, "")
    plain = (
        name.split()[-1].lower()
        if name.startswith("GREEK")
        else unicodedata.normalize("NFKD", sign)
    )
    return _PLAIN.get(sign) or plain.encode("ascii", "ignore").decode() or "?", error.start + 1


codecs.register_error(__name__, _spelled_out)
