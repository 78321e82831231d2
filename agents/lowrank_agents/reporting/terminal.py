"""Reports as blocks of text and tables, for a terminal or Markdown. Users' text is never taken for markup."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO, TypeVar

Item = TypeVar("Item")
_LISTED = 8  # labels in one sentence
LOG_EVERY = 60.0  # seconds between two lines on progress in a log, so that it stays short


class Table(NamedTuple):
    """The first ``labels`` columns are text, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


Block = str | Table


def printable(text: str) -> str:
    """Control characters spelled out, so that a label can neither move the cursor nor break a line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def number(value: float) -> str:
    """Three significant digits, or whole thousands; NaN is blank."""
    if value != value:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def listing(labels: Sequence[str], marked: Iterable[bool]) -> str:
    """The first few of the labels that are marked, and how many more there are."""
    chosen = [repr(label) for label, mark in zip(labels, marked, strict=True) if mark]
    return ", ".join(chosen[:_LISTED]) + f" and {len(chosen) - _LISTED:,} more" * (len(chosen) > _LISTED)


def say(*blocks: Block, error: bool = False) -> None:
    """Print lines of text and tables to the standard output or, as an ``error``, to the standard error."""
    stream = sys.stderr if error else sys.stdout
    for block in blocks:
        if isinstance(block, str):
            print(printable(block), file=stream, flush=True)
        else:
            _print_table(block, stream)


def _print_table(block: Table, stream: TextIO) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, title in enumerate(block.header):
        side: Any = "left" if place < block.labels else "right"
        table.add_column(Text(printable(title)), justify=side, overflow="fold")
    for row in block.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(file=stream, width=None if stream.isatty() else 1000).print(table)


def markdown(blocks: Iterable[Block]) -> str:
    """The report as a Markdown document."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*|<&$~]|(?<!\w)_|_(?!\w)|(?<=\])\()", r"\\\1", printable(text))

    parts = []
    for block in blocks:
        if isinstance(block, str):
            parts.append(escaped(block))
        else:
            rule = ["---" if place < block.labels else "---:" for place in range(len(block.header))]
            lines = [block.header, rule, *block.rows]
            parts.append("\n".join(f"| {' | '.join(map(escaped, line))} |" for line in lines))
    return "\n\n".join(parts) + "\n"


def track(items: Iterable[Item], title: str, total: int, done: int, shown: bool) -> Iterator[Item]:
    """The items, with a bar on a terminal, or a line now and then in a log."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    logged = -LOG_EVERY
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    has_bar = shown and console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not has_bar) as bar:
        task = bar.add_task(title, total=total, completed=done)
        for count, item in enumerate(items, done + 1):
            yield item
            bar.advance(task)
            if shown and not has_bar and time.monotonic() > logged + LOG_EVERY:
                logged = time.monotonic()
                say(f"{title}: {count} of {total} done", error=True)
