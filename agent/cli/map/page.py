"""The map as one HTML page: what needs attention, the picture, and the same figures as tables."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from agent.api.output.map import MapDocument, PoolMap
from agent.cli.map import picture
from agent.cli.map.markup import add
from agent.cli.shared import summary, times
from agent.rules import units

STYLE = """body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: white; margin: 1.5rem }
h1 { margin-bottom: 0 } li { margin-bottom: .6rem; max-width: 60rem } code { display: block; color: #57606a }
svg { max-width: 100%; height: auto } table { border-collapse: collapse; margin-bottom: 1rem }
th, td { text-align: left; padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid #d0d7de }
summary { cursor: pointer; font-weight: bold } .error { color: #b3261e }"""
# The page runs nothing and loads nothing, whatever it may hold.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
NODE_HEADERS = ("Place", "Node", "Tier", "Health", "Volume reads", "Volume writes", "Stranded pods")


def _table(parent: Element, title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    details = add(parent, "details")
    add(details, "summary", title)
    table = add(details, "table")
    for tag, row in (("th", headers), *(("td", each) for each in rows)):
        line = add(table, "tr")
        for cell in row:
            add(line, tag, cell)


def _tables(parent: Element, pool: PoolMap, which: str) -> None:
    nodes = (
        (
            place.name,
            node.name,
            summary.actual_tier(node) or "-",
            summary.health_word(node),
            units.rate(node.volume.read_bits_per_second),
            units.writes(node.volume.write_bits_per_second, node.volume.write_at_most_bits_per_second),
            "?" if node.stranded_pods is None else ", ".join(node.stranded_pods),
        )
        for place in pool.places
        for node in place.nodes
    )
    _table(parent, f"Every node{which}", NODE_HEADERS, nodes)
    links = (
        (
            *each.between,
            units.rate(each.bits_per_second),
            units.seconds(each.rtt_seconds),
            "yes" if each.fast else "no",
        )
        for each in pool.links
    )
    _table(parent, f"Every link{which}", ("From", "To", "Speed", "Round trip", "Storage speed"), links)


def write(document: MapDocument) -> str:
    html = Element("html", {"lang": "en"})
    head, body = add(html, "head"), add(html, "body")
    add(head, "meta", charset="utf-8")
    add(head, "meta", http_equiv="Content-Security-Policy", content=POLICY)
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", "Storage proximity")
    add(head, "style").text = STYLE
    add(body, "h1", "Storage proximity")
    verdict = "" if document.attention else " Nothing needs attention."
    add(body, "p", f"As of {times.local_with_zone(document.time)}.{verdict}")
    findings = add(body, "ul")
    for each in document.attention:
        item = add(findings, "li")
        add(item, "strong", f"{each.level.capitalize()}:", class_=each.level).tail = " "
        add(item, "span", each.message)
        add(item, "code", each.cure)
    body.append(picture.draw(document))
    for pool in document.pools:
        _tables(body, pool, f" of pool {pool.pool}" if len(document.pools) > 1 else "")
    return "<!DOCTYPE html>\n" + tostring(html, encoding="unicode", method="html")
