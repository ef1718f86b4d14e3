"""VMware's own simulator of vCenter, built from Debian's govmomi."""

import re
import shutil
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyVim.connect import SmartConnect

from lab.install import CACHE, REPO
from lab.kube import make_certificate
from lab.sandbox import ENV, Process, Sandbox, run, wait_for

USER, PASSWORD = "reader", "lab-password"


def _build(box: Sandbox, name: str) -> Path:
    go = {
        "GO111MODULE": "off",
        "GOPATH": "/usr/share/gocode",
        "GOCACHE": str(CACHE / "go"),
        "CGO_ENABLED": "0",
    }
    program = box.dir / "bin" / name
    run(
        "go", "build", "-gcflags=all=-N -l", "-o", program, REPO / f"lab/{name}.go", env=ENV | go, timeout=900
    )
    return program


class Vcenter:
    def __init__(self, box: Sandbox, spawn: Callable[..., Process], address: str = "127.0.0.1") -> None:
        self._box, self.address, self.cert = box, address, box.dir / "vcenter.crt"
        make_certificate(self.cert, box.dir / "vcenter.key", f"IP:{address}")
        server = spawn("vcsim", _build(box, "vcsim"), self.cert, box.dir / "vcenter.key", address)
        listening = wait_for("vcsim", lambda: re.search(r"listening on .*:(\d+)", server.output()))
        self.port = int(listening[1])
        self.url = f"https://{address}:{self.port}"

    def connect(self) -> Any:
        context = ssl.create_default_context(cafile=self.cert)
        return SmartConnect(host=self.address, port=self.port, user=USER, pwd=PASSWORD, sslContext=context)

    def govc_env(self) -> dict[str, str]:
        """With the real govc, if this machine has one. Debian has none, so otherwise with a stand-in."""
        govc = Path(shutil.which("govc") or _build(self._box, "govc"))
        login = {"GOVC_URL": self.url, "GOVC_USERNAME": USER, "GOVC_PASSWORD": PASSWORD}
        trust = {"GOVC_TLS_CA_CERTS": str(self.cert), "GOVC_PERSIST_SESSION": "false"}
        return {**login, **trust, "PATH": f"{govc.parent}:{ENV['PATH']}"}
