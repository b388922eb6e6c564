"""Any text as LaTeX that needs no package, with a bound on its width in Computer Modern."""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

from anyascii import anyascii

# pdfTeX has no other scripts, and the font of a Unicode engine may lack one.
FOREIGN_MACRO = (
    r"\providecommand{\simstudytext}[3]{\ifdefined\Umathchar"
    r'\iffontchar\font"#1 #2\else#3\fi\else#3\fi}'
)
_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa "
    "λlambda μmu µmu νnu ξxi πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi "
    "ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"
)
_SIGNS = "≤leq ≥geq ≠neq ≈approx ∼sim ±pm ×times ·cdot ∞infty →to √surd ∂partial ℓell ∈in"
_LETTERS = "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi …dots"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_MATH_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_MATH = {word[0]: "\\" + word[1:] for word in f"{_GREEK} {_SIGNS}".split()}
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
_SPELLED = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # or they would bind to a \\, or to a ! before them
    **{sign: f"${{{name}}}$" for sign, name in _MATH.items()},
    **{word[0]: f"\\{word[1:]}{{}}" for word in _LETTERS.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "–": "{--}",
}
# In ems of the current font, rounded up. Other characters count as the widest.
_WIDTHS = {
    **dict.fromkeys("il.,:;!'`[]|", 0.28),
    **dict.fromkeys(" -fj", 0.34),
    **dict.fromkeys("()rstI", 0.4),
    **dict.fromkeys("0123456789acegoz*?/$_{}\\~^–", 0.5),
    **dict.fromkeys('bdhknpquvxyJS"', 0.56),
    **dict.fromkeys("wABCDEFGHKLNOPQRTUVXYZ&+=<>@−", 0.79),
    **dict.fromkeys(["m", "%", "#", *(word[0] for word in _GREEK.split())], 0.84),
}
_WIDEST = 1.2


@lru_cache(maxsize=4096)
def tex(text: str) -> str:
    return re.sub(r"-(?=-[^}])", "-{}", "".join(code for code, _ in _pieces(text)))


@lru_cache(maxsize=4096)
def width(text: str) -> float:
    return sum(ems for _, ems in _pieces(text))


def wrapped(text: str, most: float) -> list[str]:
    """Lines of at most that width, broken at spaces, or else after signs, or else anywhere."""
    if width(text) <= most + 1e-9:
        return [text]
    lines = [""]
    for word in re.findall(r"\S+\s*", text):
        parts = [word] if width(word.strip()) <= most else re.findall(r"[^\W_]+.?|.", word)
        for part in parts:
            for piece in [part] if width(part.strip()) <= most else _letters(part):
                if lines[-1] and width((lines[-1] + piece).strip()) > most:
                    lines.append("")
                lines[-1] += piece
    return [line.strip() for line in lines]


def _letters(text: str) -> list[str]:
    """Each with its accents."""
    letters = [""]
    for character in text:
        if unicodedata.category(character).startswith("M"):
            letters[-1] += character
        else:
            letters.append(character)
    return list(filter(None, letters))


def _pieces(text: str) -> list[tuple[str, float]]:
    pieces = []
    for is_native, run in groupby(_letters(text), lambda letter: bool(_native(letter))):
        if is_native:
            pieces += [(_native(x), _WIDTHS.get(_base(x), _WIDEST)) for x in run]
            continue
        foreign = "".join(run)
        latin = anyascii(foreign) or "?"
        own = "".join(tex(c) if c.isascii() else c for c in foreign)
        first = next(c for c in foreign if not c.isascii())
        code = rf"\simstudytext{{{ord(first):X}}}{{{own}}}{{{tex(latin)}}}"
        pieces.append((code, max(width(latin), _WIDEST * len(foreign))))
    return pieces


def _base(letter: str) -> str:
    return letter if letter in _SPELLED else unicodedata.normalize("NFD", letter)[0]


def _native(letter: str) -> str:
    """The LaTeX for a letter that its standard fonts can build, and else nothing."""
    if letter.isascii() or letter in _SPELLED:
        return _SPELLED.get(letter, letter)
    if script := _SCRIPTS.get(unicodedata.decomposition(letter[0]).partition(" ")[0]):
        return rf"\{script}{{{tex(unicodedata.normalize('NFKC', letter))}}}"
    base, accent = (parts := unicodedata.normalize("NFD", letter))[0], parts[1:]
    if base in _MATH and accent in _MATH_ACCENTS:
        return rf"$\{_MATH_ACCENTS[accent]}{{{_MATH[base]}}}$"
    if base.isascii() and base.isalpha() and accent in _ACCENTS:
        dotless = "\\" + base if base in "ij" else base
        return rf"\{_ACCENTS[accent]}{{{dotless}}}"
    return ""
