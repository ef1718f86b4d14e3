"""Turn the user's Ceph settings into the clean conf and keyring that a child process gets.

Both are read afresh for each use, which is how moved monitors and rotated keys are followed. They are
handed over as anonymous memory files, so the key is never in an argument, the environment or on disk.
"""

import base64
import binascii
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from probes import child
from probes.ceph import bindings
from probes.ceph.conf import DEFAULT_KEYRINGS, Conf, parse_ini, read_conf, section_text
from probes.results import Cause, ProbeError
from probes.secrets import redacted
from probes.text import UnreadableFile, read_text

# Without the timeouts librados waits for ever. The rest keeps it from writing files or caching reads.
OVERRIDES = {
    "client_mount_timeout": "5",
    "rados_mon_op_timeout": "5",
    "rados_osd_op_timeout": "10",
    "rbd_cache": "false",
    "rbd_atime_update_interval": "0",  # or fio would write a time stamp to the image's header
    "rbd_mtime_update_interval": "0",
    "rbd_read_from_replica_policy": "default",
    "admin_socket": "",
    "log_file": "",
    "log_to_stderr": "false",
    "key": "",
    "keyfile": "",
}


@dataclass(frozen=True)
class Settings:
    """The conf, monitors and key as they were read at one moment."""

    conf: str = field(repr=False)
    monitors: str  # empty where the conf names them some other way than mon_host
    key: str = field(repr=False)  # empty where cephx is off

    @property
    def has_new_key_type(self) -> bool:
        """A key begins with its type, and 1 is aes, which every client reads."""
        return bool(self.key) and base64.b64decode(self.key)[0] > 1


@dataclass(frozen=True)
class Access:
    """How to reach one probe pool. It names the files, and holds no key itself."""

    user: str
    pool: str
    image: str
    conf: str | None = None
    monitors: tuple[str, ...] = ()
    monitors_file: str | None = None
    keyring: str | None = None
    key_file: str | None = None
    writes: bool = False  # the pool has a scratch image, which this key may write

    def run(self, argv: Sequence[str], deadline: float, files: Sequence[int] = ()) -> child.Finished:
        """Run a Ceph client with these settings."""
        with self.environment({}) as (env, own_files):
            done = child.run(argv, deadline, env, [*own_files, *files])
        return replace(done, stderr=redacted(done.stderr))

    @contextmanager
    def environment(self, tuning: Mapping[str, str]) -> Iterator[tuple[dict[str, str], list[int]]]:
        """What a Ceph client must be started with: its variables, and the files that it inherits."""
        settings, entity = self.resolve(), f"client.{self.user}"
        with bindings.memory_file(f"[{entity}]\nkey = {settings.key}\n" if settings.key else "") as keyring:
            options = {**OVERRIDES, **tuning, "keyring": f"/proc/self/fd/{keyring}"}
            if self.monitors or self.monitors_file:
                options |= {"mon_host": settings.monitors, "mon_host_override": "", "monmap": ""}
            # Last and in the most specific section, so that no other setting overrides them.
            with bindings.memory_file(settings.conf + section_text((entity, options))) as conf:
                yield bindings.environment(conf), [conf, keyring]

    def resolve(self) -> Settings:
        try:
            theirs = read_conf(self.conf, self.user) if self.conf else Conf()
            return Settings(theirs.text, self._monitors(theirs), self._key(theirs.options))
        except UnreadableFile as error:
            cure = "set ceph.conf (or ceph.monitors) and ceph.keyring (or ceph.keyFile) to readable files"
            raise ProbeError(Cause.CONFIG_INVALID, f"{error}; {cure}") from error

    def _monitors(self, theirs: Conf) -> str:
        if self.monitors_file:
            # Rook writes "a=10.0.0.1:6789,b=10.0.0.2:6789".
            if listed := re.sub(r"(^|(?<=,))[^=,]+=", "", " ".join(read_text(self.monitors_file).split())):
                return listed
        elif any(self.monitors):
            return ",".join(self.monitors)
        elif theirs.names_monitors():
            return theirs.options["mon_host"]
        # Left without monitors, librados would look for some in DNS.
        source = self.monitors_file or self.conf
        raise ProbeError(
            Cause.CONFIG_INVALID,
            f"{source} names no monitor; add mon_host or mon_dns_srv_name to it, or set ceph.monitors",
        )

    def _key(self, options: Mapping[str, str]) -> str:
        """From our own settings, and otherwise in Ceph's order: key, keyfile, keyring."""
        entity = f"client.{self.user}"
        path = self.key_file or self.keyring
        if not path and options.get("key"):
            return _checked(options["key"], f"the key option in {self.conf}", entity)
        if not (path := path or options.get("keyfile")):
            listed = options.get("keyring") or DEFAULT_KEYRINGS.format(entity=entity)
            paths = re.findall(r"[^,;=\s]+", listed) or [listed]
            path = next((each for each in paths if os.access(each, os.R_OK)), None)
            if not path and options.get("auth_client_required", "").strip() == "none":
                return ""
        text = read_text(path := path or paths[0])
        if not (sections := parse_ini(text)):
            bare = "".join(line.strip() for line in text.splitlines() if not line.lstrip().startswith("#"))
            return _checked(bare, path, entity)
        if not (key := sections.get(entity, {}).get("key")):
            raise ProbeError(
                Cause.AUTH_FAILED,
                f"{path} has no key for {entity}; set ceph.user to one of its entries, "
                f"or add the output of `ceph auth get {entity}`",
            )
        return _checked(key, path, entity)


def _checked(key: str, source: str, entity: str) -> str:
    try:
        if len(base64.b64decode(key, validate=True)) >= 12:
            return key
    except (binascii.Error, ValueError):
        pass
    raise ProbeError(
        Cause.AUTH_FAILED, f"{source} holds no Ceph key; write `ceph auth get-key {entity}` to it"
    )
