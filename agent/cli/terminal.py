"""Tables and wrapped text. Whatever came from outside stays text: no markup and no control characters."""

import json
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from probes.text import printable

Cell = str | Text


def console() -> Console:
    """80 columns unless it is a terminal. Rich itself honours NO_COLOR."""
    return Console(highlight=False, markup=False, emoji=False, width=None if Console().is_terminal else 80)


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value), 2000), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 1))
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def fields(rows: Iterable[tuple[Cell, Cell]]) -> Table:
    """Names on the left, and their values wrapped beside them."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(text(name), text(value))
    return grid


def show(*parts: Table | Cell) -> None:
    """Print the parts with a blank line between them, and no padding at the ends of lines."""
    out = console()
    with out.capture() as captured:
        for number, part in enumerate(parts):
            if number:
                out.print()
            out.print(part if isinstance(part, Table) else text(part))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def show_command(command: str) -> None:
    """Never wrapped or shortened, so that it can be copied."""
    for line in command.splitlines():
        print(f"  {printable(line, len(line) * 10)}", flush=True)


def show_json(document: object, one_line: bool = False) -> None:
    print(json.dumps(document, indent=None if one_line else 2), flush=True)


def indented(value: str, steps: int = 1) -> Text:
    return Text("  " * steps) + text(value)
