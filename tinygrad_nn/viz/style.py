"""The colours and the number format that all pictures and tables share."""

from __future__ import annotations

import math
import unicodedata

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#6B6B6B"
PALETTE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#B8AE18", INK, "#8C564B", "#999999")


def number(value: float, digits: int = 4) -> str:
    """`value` to so many significant digits, with a true minus sign.

    >>> number(-0.123456), number(-0.0), number(12345.6), number(2.5e-7), number(float("nan"))
    ('−0.1235', '0', '12346', '2.5e−7', 'NaN')
    """
    value = float(value) + 0.0  # −0 becomes 0
    if math.isnan(value):
        return "NaN"
    text = f"{value:.0f}" if 10**digits <= abs(value) < 1e6 else f"{value:.{digits}g}"
    mantissa, _, exponent = text.partition("e")
    return (mantissa + (f"e{int(exponent)}" if exponent else "")).replace("-", "−").replace("inf", "∞")


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "op"), counted(1200, "op")
    ('1 op', '1,200 ops')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(name: object, limit: int = 60) -> str:
    r"""A user's name on one line: control characters spelled out, and a very long name cut short.

    >>> print(printable("a\tb"))
    a\tb
    """
    text = str(name)
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return "".join(repr(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)
