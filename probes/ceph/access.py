"""Turn the user's Ceph settings into the clean conf and keyring that a child process gets.

Both are read afresh for each child, which is how moved monitors and rotated keys are followed. They are
handed over as anonymous memory files, so the key is never in an argument, the environment or on disk.
"""

import base64
import binascii
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from probes import child
from probes.results import Cause, ProbeError
from probes.text import UnreadableFile, read_text

Sections = dict[str, dict[str, str]]

# Without the timeouts librados waits for ever. The rest keeps it from writing files or caching reads.
OVERRIDES = {
    "client_mount_timeout": "5",
    "rados_mon_op_timeout": "5",
    "rados_osd_op_timeout": "10",
    "rbd_cache": "false",
    "rbd_atime_update_interval": "0",  # or reading would write a time stamp to the image's header
    "rbd_read_from_replica_policy": "default",
    "admin_socket": "",
    "log_file": "",
    "log_to_stderr": "false",
    "key": "",
    "keyfile": "",
}


@dataclass(frozen=True)
class Access:
    user: str
    pool: str
    image: str
    conf: str | None = None
    monitors: tuple[str, ...] = ()
    monitors_file: str | None = None
    keyring: str | None = None
    key_file: str | None = None

    def run(self, argv: Sequence[str], deadline: float) -> child.Finished:
        """Run a Ceph client with these settings."""
        options, key = self.resolve()
        with _memory_file(f"[client.{self.user}]\nkey = {key}\n") as keyring:
            options |= OVERRIDES | {"keyring": f"/proc/self/fd/{keyring}"}
            # In the most specific section, so that the monitors' central config cannot override them.
            lines = [f"[client.{self.user}]", *(f'{name} = "{value}"' for name, value in options.items())]
            with _memory_file("\n".join(lines) + "\n") as conf:
                env = {name: value for name, value in os.environ.items() if not name.startswith("CEPH_")}
                return child.run(
                    argv, deadline, env | {"CEPH_CONF": f"/proc/self/fd/{conf}"}, [keyring, conf]
                )

    def resolve(self) -> tuple[dict[str, str], str]:
        """The Ceph options that apply to our user, and its key."""
        try:
            options = self._options()
            return options, self._key(options)
        except UnreadableFile as error:
            cure = "set ceph.conf (or ceph.monitors) and ceph.keyring (or ceph.keyFile) to readable files"
            raise ProbeError(Cause.CONFIG_INVALID, f"{error}; {cure}") from error

    def _options(self) -> dict[str, str]:
        sections = parse_ini(read_text(self.conf)) if self.conf else {}
        options: dict[str, str] = {}
        for section in ("global", "client", f"client.{self.user}"):
            options |= sections.get(section, {})
        monitors = list(self.monitors)
        if self.monitors_file:
            # Rook writes "a=10.0.0.1:6789,b=10.0.0.2:6789".
            monitors = [re.sub(r"(^|(?<=,))[^=,]+=", "", read_text(self.monitors_file).strip())]
        elif not monitors and not options.get("mon_host"):
            monitors = [
                s["mon_addr"] for name, s in sections.items() if name[:4] == "mon." and "mon_addr" in s
            ]
        if any(monitors):
            options["mon_host"] = ",".join(monitors)
        # Left without monitors, librados would look for some in DNS.
        if not options.get("mon_host") and not options.get("mon_dns_srv_name"):
            source = self.monitors_file or self.conf
            raise ProbeError(
                Cause.CONFIG_INVALID, f"{source} names no monitor; add mon_host to it, or set ceph.monitors"
            )
        return options

    def _key(self, options: dict[str, str]) -> str:
        entity = f"client.{self.user}"
        path = self.key_file or self.keyring or _default_keyring(options, entity)
        text = read_text(path)
        if sections := parse_ini(text):
            key = sections.get(entity, {}).get("key")
            if not key:
                raise ProbeError(
                    Cause.AUTH_FAILED,
                    f"{path} has no key for {entity}; set ceph.user to one of its entries, "
                    f"or add the output of `ceph auth get {entity}`",
                )
        else:
            key = "".join(line.strip() for line in text.splitlines() if not line.lstrip().startswith("#"))
        try:
            valid = len(base64.b64decode(key, validate=True)) >= 12
        except (binascii.Error, ValueError):
            valid = False
        if not valid:
            raise ProbeError(
                Cause.AUTH_FAILED, f"{path} holds no Ceph key; write `ceph auth get-key {entity}` to it"
            )
        return key


def _default_keyring(options: dict[str, str], entity: str) -> str:
    listed = options.get("keyring", "/etc/ceph/$cluster.$name.keyring,/etc/ceph/keyring")
    paths = re.split(r"[,;\s]+", listed.replace("$cluster", "ceph").replace("$name", entity))
    return next(filter(os.path.exists, paths), paths[-1])


def parse_ini(text: str) -> Sections:
    """Ceph's dialect, which configparser misreads: indentation means nothing, `#` and `;` start a comment
    outside quotes, a backslash continues a line, and spaces, dashes and underscores in a key are alike."""
    sections: Sections = {}
    current: dict[str, str] = {}
    for line in text.replace("\\\n", "").splitlines():
        if header := re.match(r"\s*\[\s*([^\]]*?)\s*\]", line):
            current = sections.setdefault(header[1], {})
        elif entry := re.match(r"""\s*([\w -]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|((?:\\.|[^#;])*))""", line):
            value = entry[2] or entry[3] or re.sub(r"\\(.)", r"\1", entry[4] or "").strip()
            current[re.sub(r"[\s_-]+", "_", entry[1].strip())] = value
    return sections


@contextmanager
def _memory_file(text: str) -> Iterator[int]:
    descriptor = os.memfd_create("ceph")
    try:
        os.write(descriptor, text.encode())
        yield descriptor
    finally:
        os.close(descriptor)
