"""`map`: what the picture says, in words and shapes, at three nodes and at 300."""

from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

from tests.cli.given import Site

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = '</text><script>alert("x")</script><img src=//x>&amp;'


def boxes(site):
    """Each box's corner and size, and its texts."""
    svg = ElementTree.fromstring(site.run("map -o svg").stdout)
    found = []
    for box in svg.findall(f"{SVG}g[@class='place']"):
        x, y = map(float, box.get("transform").removeprefix("translate(").removesuffix(")").split())
        width, height = (float(box.find(f"{SVG}rect").get(side)) for side in ("width", "height"))
        assert all(float(text.get("y")) < height for text in box.iter(f"{SVG}text"))
        assert x + width <= float(svg.get("width")) and y + height <= float(svg.get("height"))
        found.append(((x, y, width, height), [text.text for text in box.iter(f"{SVG}text")]))
    return svg, found


def test_a_small_map_names_each_vm_tier_link_and_stranded_pod_in_words():
    site = Site({"s1": "pve1", "fast": "pve2", "far": "pve3"})
    site.database("db", "far")
    svg, found = boxes(site)
    assert [" ".join(texts) for _, texts in found] == [
        "pve1 OSDs on s1 volume reads s1 enabled 4000 Mbit/s",
        "pve2 no storage volume reads fast network 4000 Mbit/s",
        f"pve3 no storage volume reads far remote 940 Mbit/s stranded: {site.tenant.name}/db",
    ]
    assert {"9400 Mbit/s, fast", "940 Mbit/s, slow"} <= {text.text for text in svg.findall(f"{SVG}text")}


def test_at_300_nodes_no_boxes_overlap_and_trouble_comes_first():
    vms = {f"n{number}": f"hv{number % 33}" for number in range(299)} | {"s1": "hv0"}
    site = Site(vms, slow=["hv30"])
    site.database("db", "n30")
    _, found = boxes(site)
    assert [texts[0] for _, texts in found[:3]] == ["hv0", "hv30", "hv1"] and "to hv0" in found[1][1]
    assert vms.keys() <= {text for _, texts in found for text in texts}
    for ((x, y, width, height), _), ((other_x, other_y, _, _), _) in combinations(found, 2):
        assert other_x >= x + width or other_y >= y + height


def test_many_nodes_with_no_hypervisor_share_a_box_that_counts_the_rest():
    site = Site({"s1": "pve1"} | {f"n{number}": "pve2" for number in range(40)})
    for number in range(40):
        site.report(f"n{number}", hypervisor=None)
    _, (_, (_, texts)) = boxes(site)
    assert texts[0] == "(hypervisor not known)" and "28 more" in texts


def test_the_page_loads_nothing_and_a_name_stays_text(tmp_path):
    class Page(HTMLParser):
        def __init__(self):
            super().__init__()
            self.names, self.text = set(), ""

        def handle_starttag(self, tag, attributes):
            self.names |= {tag, *dict(attributes)}

        def handle_data(self, data):
            self.text += data

    site, page = Site({"s1": HOSTILE, "far": "pve3\x1b[31m"}), Page()
    assert "Wrote" in site.said(f"map --write {tmp_path}/map.html")
    page.feed((tmp_path / "map.html").read_text())
    assert page.names.isdisjoint({"script", "img", "link", "src", "href"}) and "svg" in page.names
    assert HOSTILE in page.text and "\x1b" not in page.text and len(boxes(site)[1]) == 2
    assert "choose another file" in site.said(f"map --write {tmp_path}/absent/map.html", status=1)
