"""Tables in LaTeX that need no package. Whatever a label holds is set as text."""

import re
import unicodedata
from collections.abc import Collection

from ..reporting.terminal import Table, printable

PREAMBLE = r"""% Tables from lowrank compare, to \input. They use booktabs and graphicx if those are loaded.
\providecommand{\toprule}{\hline}
\providecommand{\midrule}{\hline}
\providecommand{\bottomrule}{\hline}
% A character that pdfLaTeX has no font for is shown there by its number.
\providecommand{\lowrankchar}[2]{\ifdefined\Umathcode#2\else[U+#1]\fi}
% A table that is wider than the column shrinks to fit.
\providecommand{\lowrankfit}[1]{\sbox0{#1}%
  \ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{#1}}\fi\fi\usebox0}
"""

_ESCAPED = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
_LIGATURES = re.compile(r"([-',])(?=\1)")
_ACCENTED = re.compile(r"[À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")  # the letters that every LaTeX sets as they are
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)(\w+)")  # LaTeX has a command for each of the others


def text(label: str) -> str:
    """LaTeX that prints exactly this text."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", printable(label))))
    return _LIGATURES.sub(r"\1{}", escaped)


def _character(character: str) -> str:
    if character.isascii() or _ACCENTED.match(character):
        return _ESCAPED.get(character, character)
    if "α" <= character <= "ω" and (letter := _GREEK.fullmatch(unicodedata.name(character))):
        return rf"\ensuremath{{\{letter[1].lower().replace('lamda', 'lambda')}}}"
    return rf"\lowrankchar{{{ord(character):04X}}}{{{character}}}"


def table(content: Table, caption: str, bold: Collection[tuple[int, int]] = ()) -> str:
    """A floating table of plain text, to follow ``PREAMBLE``. ``bold`` holds pairs of a row and a column."""
    lines = []
    for row, cells in enumerate(content.rows):
        shown = [text(cell) if col < content.labels else _figures(cell) for col, cell in enumerate(cells)]
        # The braces keep a leading [ or * from being read as an option of the line break before it.
        lines.append(
            [rf"\textbf{{{cell}}}" if (row, col) in bold else f"{{{cell}}}" for col, cell in enumerate(shown)]
        )
    columns = "l" * content.labels + "r" * (len(content.header) - content.labels)
    parts = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{text(caption)}}}",
        rf"\lowrankfit{{\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        " & ".join(map(text, content.header)) + r" \\",
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in lines),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(parts) + "\n"


def _figures(cell: str) -> str:
    return text(cell).replace("-", r"\ensuremath{-}")
