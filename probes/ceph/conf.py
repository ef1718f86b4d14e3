"""The user's ceph.conf, as Ceph's own parser reads it: sections, quoting, $variables and defaults."""

import errno
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from probes.ceph import bindings
from probes.results import Cause, ProbeError
from probes.text import read_text

Sections = dict[str, dict[str, str]]
WANTED = ("mon_host", "mon_host_override", "monmap", "key", "keyfile", "keyring", "auth_client_required")
DEFAULT_KEYRINGS = "/etc/ceph/ceph.{entity}.keyring,/etc/ceph/keyring"
DEADLINE = 30


@dataclass(frozen=True)
class Conf:
    """A ceph.conf that Ceph's parser has accepted, and the few options that we need from it."""

    text: str = field(default="", repr=False)  # in a form that Ceph takes
    options: Mapping[str, str] = field(default_factory=dict, repr=False)  # those in WANTED, for our user

    def names_monitors(self) -> bool:
        if any(self.options.get(name) for name in ("mon_host", "mon_host_override", "monmap")):
            return True
        return any(
            section.get("mon_dns_srv_name") or (name.startswith("mon.") and section.get("mon_addr"))
            for name, section in parse_ini(self.text).items()
        )


def read_conf(path: str, user: str) -> Conf:
    # As in Ceph, the file's name gives $cluster.
    cluster = Path(path).stem if path.endswith(".conf") else "ceph"
    return _parsed(read_text(path), path, cluster, user)


@functools.lru_cache(maxsize=4)
def _parsed(text: str, path: str, cluster: str, user: str) -> Conf:
    sections = parse_ini(text)
    # Ceph passes over a key with dashes and a section's name with spaces around it, and refuses a stray line.
    spelt = re.sub(r"(?m)^[ \t]*\w[\w -]*(?==)", lambda key: key[0].replace("-", "_"), text)
    spelt = re.sub(r"(?m)^[ \t]*\[ *([\w.-]+) *\]", r"[\1]", spelt)
    for form in (spelt if sections else f"[global]\n{spelt}", "".join(map(section_text, sections.items()))):
        form += "\n"
        done = bindings.run_with_conf(bindings.command("options", user, cluster, *WANTED), DEADLINE, form)
        found = bindings.findings(done)
        if "options" in found:
            return Conf(form, found["options"])
        if found.get("errno") != errno.EINVAL:
            cure = "check python3-rados and python3-rbd"
            raise ProbeError(Cause.CLIENT_MISSING, f"the Ceph client did not get to read {path}; {cure}")
    # The parser's own words would quote a line, which may hold a key.
    raise ProbeError(Cause.CONFIG_INVALID, f"Ceph cannot parse {path}; `ceph-conf -c {path} -L` shows where")


def section_text(section: tuple[str, Mapping[str, str]]) -> str:
    name, options = section
    values = {key: re.sub(r'(["#;\\])', r"\\\1", value) for key, value in options.items()}
    return f"[{name}]\n" + "".join(f'{key} = "{value}"\n' for key, value in values.items())


def parse_ini(text: str) -> Sections:
    """A forgiving reading of Ceph's dialect, for keyrings and for what Ceph's parser refuses.

    Indentation means nothing, `#` and `;` start a comment outside quotes, a backslash continues a line, and
    spaces, dashes and underscores in a key are alike.
    """
    sections: Sections = {}
    current: dict[str, str] = {}
    for line in text.replace("\\\n", "").splitlines():
        if header := re.match(r"\s*\[\s*([^\]]*?)\s*\]", line):
            current = sections.setdefault(header[1], {})
        elif entry := re.match(r"""\s*([\w -]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|((?:\\.|[^#;])*))""", line):
            value = entry[2] or entry[3] or re.sub(r"\\(.)", r"\1", entry[4] or "").strip()
            current[re.sub(r"[\s_-]+", "_", entry[1].strip())] = value
    return sections
