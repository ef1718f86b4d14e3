"""Tables and wrapped text. Whatever came from outside stays text: no markup and no control characters.

No name is ever split, however narrow the terminal is.
"""

import functools
import json
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

import yaml
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent.api.output.document import Document, as_data
from probes.text import printable

Cell = str | Text
Block = list[Text]  # its lines
STYLES = {"ok": "green", "info": "cyan", "warning": "yellow", "error": "red"}
GAP = "  "
NARROWEST_NAMES, NARROWEST_VALUES = 12, 24
UNLIMITED = 100_000  # As a width, so that rich never wraps or cuts a name.


@functools.cache
def console() -> Console:
    """80 columns unless it is a terminal, or COLUMNS is set. Rich itself honours NO_COLOR."""
    sized = Console().is_terminal or os.environ.get("COLUMNS", "").isdecimal()
    return Console(highlight=False, markup=False, emoji=False, width=None if sized else 80)


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value), 2000), style)


def indented(value: str, steps: int = 1) -> Text:
    return Text(GAP * steps) + text(value)


def _wrapped(value: Text, width: int) -> Block:
    lines = textwrap.wrap(value.plain, max(width, 1), break_long_words=False, break_on_hyphens=False)
    return [Text(line, value.style) for line in lines] or [Text()]


def _aligned(rows: Sequence[Sequence[Text]]) -> Block:
    """One line for each row, however broad that is. The caller decides what to do if it does not fit."""
    if not rows:
        return []
    grid = Table.grid(padding=(0, len(GAP)))
    for row in rows:
        grid.add_row(*(cell or Text(" ") for cell in row))
    lines = console().render_lines(grid, console().options.update_width(UNLIMITED), pad=False)
    return [Text.assemble(*((part.text, part.style or "") for part in line)) for line in lines]


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], wide: bool = False) -> Block:
    """A row of one cell is a heading.

    Where the table is too broad, long names get a line of their own, or else each row becomes a paragraph.
    """
    cells = [[text(each, "bold") for each in headers], *([*map(text, row)] for row in rows)]
    full_rows = [row for row in cells if len(row) > 1]
    other_columns = [*zip(*full_rows, strict=True)][1:]
    room = console().width - sum(max(cell.cell_len for cell in column) + len(GAP) for column in other_columns)
    if wide and not console().is_terminal:
        room = UNLIMITED
    if room < max(NARROWEST_NAMES, len(headers[0])) and any(row[0].cell_len > room for row in full_rows):
        return [line for row in cells[1:] for line in _paragraph(headers, row)]

    aligned = iter(_aligned([[Text() if name.cell_len > room else name, *rest] for name, *rest in full_rows]))
    lines = []
    for name, *rest in cells:
        if not rest or name.cell_len > room:
            lines.append(name)
        if rest:
            lines.append(next(aligned))
    return lines


def _paragraph(headers: Sequence[str], row: Sequence[Text]) -> Iterator[Text]:
    if row[0].plain:
        yield row[0]
    margin = " " * (len(row[0].plain) - len(row[0].plain.lstrip())) + GAP
    line = Text()
    for header, cell in zip(headers[1:], row[1:], strict=False):
        if cell.plain not in ("", "-"):
            part = Text.assemble((f"{header.lower()} ", "dim"), cell)
            if line and line.cell_len + len(GAP) + part.cell_len > console().width:
                yield line
                line = Text()
            line = Text.assemble(line or margin, GAP if line else "", part)
    if line:
        yield line


def fields(rows: Iterable[tuple[Cell, Cell]]) -> Block:
    """Names on the left, and their values wrapped beside them, or beneath them if there is no room."""
    pairs = [(text(name, "bold"), text(value)) for name, value in rows]
    room = console().width - max((name.cell_len for name, _ in pairs), default=0) - len(GAP)
    if room >= NARROWEST_VALUES:
        return _aligned(
            [
                (Text() if number else name, line)
                for name, value in pairs
                for number, line in enumerate(_wrapped(value, room))
            ]
        )
    lines = []
    for name, value in pairs:
        if name:
            lines.append(name)
        lines += (Text(GAP) + line for line in _wrapped(value, console().width - len(GAP)))
    return lines


def sections(parts: Mapping[str, Iterable[str]]) -> Block:
    """A title beside the first of its sentences."""
    return fields(
        ("" if n else title, line) for title, lines in parts.items() for n, line in enumerate(lines)
    )


def leveled(level: str, message: str) -> Block:
    return fields([(Text(level.ljust(len("warning")), STYLES[level]), message)])


def command(line: str) -> Block:
    """Never wrapped or shortened, so that it can be copied."""
    return [Text(GAP + printable(each, len(each) * 10)) for each in line.splitlines()]


def show(*parts: Block | str) -> None:
    """Print the parts that are not empty, with a blank line between them."""
    out, lines = console(), list[Text]()
    for part in filter(None, parts):
        if lines:
            lines.append(Text())
        lines += _wrapped(text(part), out.width) if isinstance(part, str) else part
    with out.capture() as captured:
        out.print(Text("\n").join(lines), soft_wrap=True)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def progress(step: str) -> None:
    print(printable(f"{step}...", 1000), file=sys.stderr, flush=True)


def show_data(document: Document, output: str, stream: bool = False) -> None:
    """In a `stream` of documents, each is one line of JSON, or begins with `---`."""
    as_json = json.dumps(as_data(document), indent=None if stream else 2)
    if output == "yaml":
        print(yaml.safe_dump(json.loads(as_json), sort_keys=False, explicit_start=stream), end="", flush=True)
    else:
        print(as_json, flush=True)
