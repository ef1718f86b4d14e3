"""Draw what some commands printed, as an SVG that needs no font or script from elsewhere."""

import io
from collections.abc import Iterable

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from lab.install import REPO

PICTURE, MAP = REPO / "docs" / "demo.svg", REPO / "docs" / "map.svg"
FRAME = """\
<svg viewBox="0 0 {width} {height}" width="760" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def draw(screens: Iterable[str]) -> None:
    console = Console(record=True, width=80, file=io.StringIO(), force_terminal=True)
    console.print(Text.from_ansi("\n".join(screens).rstrip()))
    PICTURE.write_text(
        console.export_svg(title="make demo", theme=MONOKAI, code_format=FRAME, unique_id="demo")
    )
