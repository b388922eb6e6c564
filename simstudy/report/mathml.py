"""LaTeX as MathML, which browsers set without scripts or downloads."""

from html import unescape
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

# A formula may come from somebody else's study file: it gets no links, styles or scripts.
ATTRIBUTES = {
    *("accent", "columnalign", "display", "displaystyle", "fence", "form", "linethickness"),
    *("lspace", "mathvariant", "maxsize", "minsize", "rspace", "stretchy", "width"),
}


def mathml(latex: str) -> Markup:
    """The formula, or its source where it can't be converted."""
    try:
        return _markup(convert_to_element(latex, display="block"))
    except Exception:  # the converter's errors share no base class
        return Markup("<code>{}</code>").format(latex)


def _markup(element: Element) -> Markup:
    if element.tag == "mi" and unescape(element.text or "") == "~":  # the converter's \sim
        return Markup("<mo>∼</mo>")
    attributes = Markup().join(
        Markup(' {}="{}"').format(name, value)
        for name, value in element.attrib.items()
        if name in ATTRIBUTES
    )
    content = Markup().join([unescape(element.text or ""), *map(_markup, element)])
    return Markup("<{0}{1}>{2}</{0}>").format(element.tag, attributes, content)
