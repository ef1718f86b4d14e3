"""The map as SVG: a box for each place, with a line for each VM.

Colour only repeats what a shape, a dash or a word says too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from agent.api.output.map import LinkOutput, MapDocument, PlaceOutput, PoolMap
from agent.api.output.status import NodeSummary
from agent.cli.map.markup import add
from agent.cli.shared import summary, times
from agent.rules import units
from agent.rules.nearness import Tier

# In pixels.
BOX, GAP, MARGIN, PADDING, LINE, HEAD = 320, 20, 20, 12, 22, 54
# With more places than this, the boxes stand in several rows, and list their links instead of drawing them.
COLUMNS = 4
MAX_VMS, MAX_PODS, MAX_LINKS = 12, 2, 4  # the lines of each kind in one box
MAX_NAME, MAX_TEXT = 15, 32  # characters, in a VM's line and in a whole line
INK, FAINT, ALARM, FAST = "#1b1f24", "#57606a", "#b3261e", "#1a6b37"
STYLE = f"""text {{ font: 12.5px "DejaVu Sans", Verdana, sans-serif; fill: {INK} }}
.title {{ font-size: 15px; font-weight: bold }} .faint {{ fill: {FAINT} }}
.alarm {{ fill: {ALARM}; font-weight: bold }}
.right {{ text-anchor: end }} .middle {{ text-anchor: middle }}"""
# Each is drawn around the origin: its outline, and the part that is filled.
RING = "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0"
SQUARE, HALF, TRIANGLE = "M-6-6h12v12h-12z", "M0-6a6 6 0 0 0 0 12z", "M0-7l7 13h-14z"
MARKS = {
    Tier.ENABLED: (SQUARE, SQUARE, "#0b4f9c"),
    Tier.LOCAL: (RING, RING, FAST),
    Tier.NETWORK: (RING, HALF, FAST),
    Tier.REMOTE: (RING, "", ALARM),
    "unknown": ("M-6 0h12", "", FAINT),
    "trouble": (TRIANGLE, TRIANGLE, ALARM),
}
LEGEND = {
    Tier.ENABLED: "enabled: runs OSDs",
    Tier.LOCAL: "local: on a hypervisor with OSDs",
    Tier.NETWORK: "network: a fast link away",
    Tier.REMOTE: "remote: a slow link away",
    "trouble": "a stranded pod, or a fault",
    "fast": "a link at storage speed",
    "slow": "a slow link",
}


class Line(NamedTuple):
    """One line of a box."""

    mark: str  # A key of MARKS, `fast` or `slow` for a link, or nothing.
    text: str
    tier: str = ""
    figure: str = ""
    indent: int = 0


def _shortened(text: str, most: int) -> str:
    """Names tend to differ at their ends, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[len(text) - (most - 1) // 2 :]}"


def _of_vm(node: NodeSummary) -> Iterator[Line]:
    tier = summary.actual_tier(node)
    yield Line(tier or "unknown", node.name, tier or "no tier", units.rate(node.volume.read_bits_per_second))
    if node.health != "ok" or node.io_blocked:
        yield Line("trouble", summary.health_word(node), indent=1)
    pods = node.stranded_pods or ()
    yield from (Line("trouble", f"stranded: {pod}", indent=1) for pod in pods[:MAX_PODS])
    if len(pods) > MAX_PODS:
        yield Line("", f"and {units.counted(len(pods) - MAX_PODS, 'more stranded pod')}", indent=1)


def _link_words(link: LinkOutput) -> str:
    return f"{units.rate(link.bits_per_second)}, {'fast' if link.fast else 'slow'}"


def _lines(place: PlaceOutput, links: Sequence[LinkOutput]) -> list[Line]:
    """`links` are those to be listed in the box."""

    def importance(node: NodeSummary) -> tuple[object, ...]:
        is_calm = not node.stranded_pods and node.health == "ok"
        return node.tier is not Tier.ENABLED, is_calm, len(node.name), node.name

    nodes = sorted(place.nodes, key=importance)
    lines = [line for node in nodes[:MAX_VMS] for line in _of_vm(node)]
    others = Counter(summary.actual_tier(node) for node in nodes[MAX_VMS:])
    lines += (Line(tier or "unknown", f"{count} more", tier or "no tier") for tier, count in others.items())
    if stranded := sum(len(node.stranded_pods or ()) for node in nodes[MAX_VMS:]):
        lines.append(Line("trouble", f"with {units.counted(stranded, 'stranded pod')}", indent=1))
    for link in sorted(links, key=lambda each: each.bits_per_second)[:MAX_LINKS]:
        (other,) = set(link.between) - {place.name}
        lines.append(Line("fast" if link.fast else "slow", f"to {other}", figure=_link_words(link)))
    if len(links) > MAX_LINKS:
        lines.append(Line("", f"and {units.counted(len(links) - MAX_LINKS, 'faster link')}"))
    return lines


def _wire(parent: Element, path: str, fast: bool) -> None:
    if fast:
        add(parent, "path", d=path, fill="none", stroke=FAST, stroke_width=4)
    else:
        add(parent, "path", d=path, fill="none", stroke=ALARM, stroke_width=2, stroke_dasharray="5 3")


def _mark(parent: Element, mark: str, x: float, y: float) -> None:
    if mark in ("fast", "slow"):
        _wire(parent, f"M{x - 7} {y}h14", mark == "fast")
    elif mark:
        outline, filled, colour = MARKS[mark]
        group = add(parent, "g", transform=f"translate({x} {y})")
        add(group, "path", d=outline, fill="white", stroke=colour, stroke_width=1.6)
        if filled:
            add(group, "path", d=filled, fill=colour)


def _text(parent: Element, text: str, most: int, x: float, y: float, style: str = "") -> None:
    """A text that is shortened shows whole when it is pointed at."""
    element = add(parent, "text", _shortened(text, most), x=x, y=y, class_=style)
    if len(text) > most:
        add(element, "title", text)


def _box(
    parent: Element, place: PlaceOutput, lines: Sequence[Line], x: float, y: float, height: float
) -> None:
    box = add(parent, "g", transform=f"translate({x} {y})", class_="place")
    fill, border = ("#eef4fb", 2.5) if place.osd_hosts else ("#fafbfc", 1)
    add(box, "rect", width=BOX, height=height, rx=8, fill=fill, stroke=INK, stroke_width=border)
    _text(box, place.name, 24, PADDING, 24, "title")
    storage = f"OSDs on {units.listed(place.osd_hosts)}" if place.osd_hosts else "no storage"
    _text(box, storage, 25, PADDING, 43, "" if place.osd_hosts else "faint")
    if place.nodes:
        add(box, "text", "volume reads", x=BOX - PADDING, y=43, class_="faint right")
    for number, line in enumerate(lines):
        left, base = PADDING + 18 * line.indent, HEAD + LINE * number + 15
        _mark(box, line.mark, left + 6, base - 4)
        most = MAX_NAME if line.figure or line.tier else MAX_TEXT
        _text(box, line.text, most, left + 18, base, "alarm" if line.mark == "trouble" else "")
        if line.tier:
            add(box, "text", line.tier, x=168, y=base, class_="faint")
        if line.figure:
            add(box, "text", line.figure, x=BOX - PADDING, y=base, class_="right")


def _wires(parent: Element, pool: PoolMap, top: float) -> float:
    """Beneath one row of boxes, each link at a depth of its own. Returns where they end."""
    column = {place.name: number for number, place in enumerate(pool.places)}
    ends = {link: sorted(column[name] for name in link.between) for link in pool.links}
    links = sorted(pool.links, key=lambda link: (ends[link][1] - ends[link][0], ends[link][0]))
    for depth, link in enumerate(links, 1):
        first, second = ends[link]
        # A longer link leaves nearer to a box's middle, so that it passes outside the shorter ones.
        inset = 24 * (second - first)
        left, right = (
            MARGIN + first * (BOX + GAP) + BOX - 64 - inset,
            MARGIN + second * (BOX + GAP) + 64 + inset,
        )
        y = top + 34 * depth
        _wire(parent, f"M{left} {top}V{y}H{right}V{top}", link.fast)
        style = "middle" if link.fast else "middle alarm"
        add(
            parent,
            "text",
            _link_words(link),
            x=MARGIN + second * (BOX + GAP) - GAP / 2,
            y=y - 8,
            class_=style,
        )
    return top + 34 * len(links)


def _pool(parent: Element, pool: PoolMap, top: float) -> float:
    """Returns where its drawing ends."""
    is_one_row = len(pool.places) <= COLUMNS
    storage = {place.name for place in pool.places if place.osd_hosts}

    def listed_links(place: PlaceOutput) -> list[LinkOutput]:
        """Those that lead from the place to storage."""
        own = (link for link in pool.links if place.name in link.between)
        return [] if is_one_row else [link for link in own if set(link.between) - {place.name} <= storage]

    for start in range(0, len(pool.places), COLUMNS):
        row = [(place, _lines(place, listed_links(place))) for place in pool.places[start : start + COLUMNS]]
        height = HEAD + LINE * max(len(lines) for _, lines in row) + PADDING
        for number, (place, lines) in enumerate(row):
            _box(parent, place, lines, MARGIN + number * (BOX + GAP), top, height)
        top += height + GAP
    return _wires(parent, pool, top - GAP) + GAP if is_one_row else top


def _legend(parent: Element, columns: int, top: float) -> float:
    for number, (mark, words) in enumerate(LEGEND.items()):
        row, column = divmod(number, columns)
        x, y = MARGIN + PADDING + column * (BOX + GAP), top + LINE * row + 15
        _mark(parent, mark, x + 6, y - 4)
        add(parent, "text", words, x=x + 18, y=y, class_="faint")
    return y + MARGIN


def draw(document: MapDocument) -> Element:
    columns = min(max([2, *(len(pool.places) for pool in document.pools)]), COLUMNS)
    width = 2 * MARGIN + columns * (BOX + GAP) - GAP
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img"})
    add(svg, "title", f"Hypervisors, VMs and links to storage at {times.local_with_zone(document.time)}")
    add(svg, "style").text = STYLE
    add(svg, "rect", width="100%", height="100%", fill="white")
    # In a long picture, nobody would find a legend at its end.
    is_long = any(len(pool.places) > COLUMNS for pool in document.pools)
    top = _legend(svg, columns, MARGIN / 2) if is_long else MARGIN
    for pool in document.pools:
        if len(document.pools) > 1:
            add(svg, "text", f"Pool {pool.pool}", x=MARGIN, y=top + 14, class_="title")
            top += 28
        top = _pool(svg, pool, top)
    height = top if is_long else _legend(svg, columns, top)
    svg.attrib |= {"width": str(width), "height": f"{height:g}", "viewBox": f"0 0 {width} {height:g}"}
    return svg


def write(document: MapDocument) -> str:
    return tostring(draw(document), encoding="unicode")
