"""Sections of prose, formulas and tables, as plain text, HTML or LaTeX."""

from __future__ import annotations

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest


class Math(str):
    """A formula in Unicode, with `_{...}` for subscripts. Any other string is text, and is shown as typed."""


@dataclass(frozen=True)
class Section:
    """A title, some lines, a table, and more lines. A table's row is a name, its formula, then numbers."""

    title: str
    lines: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[Sequence[str]] = ()

    @property
    def table(self) -> list[Sequence[str]]:
        return [self.header, *self.rows] if self.header and self.rows else list(self.rows)


_SUBSCRIPT = re.compile(r"_\{(.*?)\}")


# The terminal

_LOWERED = str.maketrans("0123456789ijk", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ")
_FORMULA_WIDTH = 68


def as_text(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        table = _aligned([[_text(cell) for cell in row] for row in section.table])
        lines = [*_lines(section.lines, _text), *table, *_lines(section.notes, _text)]
        blocks.append("\n".join([section.title, *(f"  {line}".rstrip() for line in lines)]))
    return "\n\n".join(blocks)


def _lines(lines: Sequence[Sequence[str]], write: Callable[[str], str]) -> list[str]:
    return ["".join(map(write, line)) for line in lines]


def _text(part: str) -> str:
    if not isinstance(part, Math):
        return part
    return _SUBSCRIPT.sub(lambda m: f"({m[1]})" if "→" in m[1] else m[1].translate(_LOWERED), part)


def _aligned(table: list[list[str]]) -> list[str]:
    """Rows in columns. A long formula breaks before a plus sign, and its numbers follow its last line."""
    rows = []
    for name, formula, *numbers in table:
        terms = formula.replace(" ", "~").replace("~+", " +")
        *earlier, last = textwrap.wrap(terms, _FORMULA_WIDTH, break_long_words=False) or [""]
        for piece in earlier:
            rows.append([name, piece.replace("~", " ")])
            name = ""
        rows.append([name, last.replace("~", " "), *numbers])
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return [
        f"{name:>{widths[0]}} {formula:<{widths[1]}}"
        + (" =" if formula and numbers else "  ")
        + "  ".join(f"{cell:>{width + 1}}" for cell, width in zip(numbers, widths[2:]))
        for name, formula, *numbers in rows
    ]


# Notebooks

_RIGHT = "text-align: right; white-space: nowrap"
_STYLES = {1: "text-align: left", 2: "text-align: left; white-space: nowrap"}


def as_html(sections: list[Section]) -> str:
    parts = []
    for section in sections:
        rows = []
        for row in section.table:
            tag = "th" if row is section.header else "td"
            cells = [
                f'<{tag} style="{_STYLES.get(column, _RIGHT)}">'
                f"{'= ' * (column == 2 and tag == 'td')}{_html(cell)}</{tag}>"
                for column, cell in enumerate(row)
            ]
            rows.append(f"<tr>{''.join(cells)}</tr>")
        # The class keeps MathJax from reading a name between dollar signs as a formula.
        parts.append(f'<h4 class="tex2jax_ignore mathjax_ignore">{_html(section.title)}</h4>')
        parts.append(f"<p>{'<br>'.join(_lines(section.lines, _html))}</p>")
        parts += [f'<table style="margin-left: 0">{"".join(rows)}</table>'] * bool(rows)
        parts += [f"<p>{line}</p>" for line in _lines(section.notes, _html)]
    return "<div>\n" + "\n".join(parts) + "\n</div>"


def _html(part: str) -> str:
    return (
        _SUBSCRIPT.sub(r"<sub>\1</sub>", html.escape(part)) if isinstance(part, Math) else html.escape(part)
    )


# LaTeX

_SIGNS = {
    "−": "-",
    "×": r"\times ",
    "→": r"\to ",
    "…": r"\ldots ",
    "≥": r"\ge ",
    "≤": r"\le ",
    "∂": r"\partial ",
    "∞": r"\infty ",
    "½": r"\frac{1}{2}",
    "²": "^2",
    "′": "'",
    "Σ": r"\sum",
}
_SPECIALS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "-": "-{}",  # two in a row would become a dash
}
#: The Greek letters that TeX has names for.
_GREEK = {
    letter: rf"\{name.title() if letter.isupper() else name} "
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}


def as_latex(sections: list[Section], document: bool) -> str:
    parts = []
    for section in sections:
        parts.append(rf"\subsection*{{{_latex(section.title)}}}")
        parts.append("\\\\\n".join(_lines(section.lines, _latex)) + "\n")
        if section.table:
            parts.append(_tabular(section))
        parts += [rf"\noindent {line}" + "\n" for line in _lines(section.notes, _latex)]
    body = "\n".join(parts)
    page = "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
    return f"{page}\\begin{{document}}\n{body}\n\\end{{document}}\n" if document else body


def _tabular(section: Section) -> str:
    numbers = len(section.table[0]) - 2
    is_long = max(len(row[1]) for row in section.table) > 45
    column = rf"p{{{0.85 - 0.16 * numbers:.2f}\linewidth}}" if is_long and numbers < 3 else "l"
    lines = [rf"\nopagebreak\smallskip\noindent\begin{{tabular}}{{r@{{~}}{column}l{'r' * (numbers - 1)}}}"]
    for row in section.table:
        name, formula, first, *rest = map(_latex, row)
        if row is section.header:
            lines.append(" & ".join(["", "", first, *rest]) + r" \\ \hline\noalign{\smallskip}")
        else:
            lines.append(" & ".join([name, rf"\raggedright {formula}", f"$={first[1:]}", *rest]) + r" \\")
    return "\n".join(lines) + "\n\\end{tabular}\n"


def _latex(part: str) -> str:
    if not isinstance(part, Math):
        return "".join(map(_latex_character, part))
    formula = part.translate(str.maketrans(_GREEK | _SIGNS))
    formula = re.sub(r"(?<=\d)e(-?\d+)", r"\\cdot 10^{\1}", formula)
    formula = re.sub(r"\b(exp|tanh|max)\b", r"\\\1", formula)
    formula = re.sub(r" (if|else) ", r"\\mbox{ \1 }", formula)
    return "$" + formula.replace(", ", r",\allowbreak\ ") + "$"


def _latex_character(character: str) -> str:
    """pdfLaTeX knows accented letters, but neither Greek nor subscripts."""
    if character in _SPECIALS:
        return _SPECIALS[character]
    kind = unicodedata.decomposition(character).partition(" ")[0]
    if kind in ("<sub>", "<super>"):
        plain = _latex(unicodedata.normalize("NFKC", character))
        return rf"\text{kind.strip('<>')}script{{{plain}}}"
    sign = (_SIGNS | _GREEK).get(character)
    return character if sign is None else f"${sign}$"
