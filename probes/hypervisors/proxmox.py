"""Proxmox VE's API: the cluster's list of VMs says which node runs each. Needs VM.Audit."""

import http.client
import json
import re
import shlex
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from probes.hypervisors import names
from probes.hypervisors.api import TIMEOUT, ApiSource, read_secret, uuid_spellings
from probes.hypervisors.source import Machine, Mover, NoAnswer, checked_uuid, named
from probes.results import Hypervisor

MAX_REPLY = 8 << 20
# A VM's UUID is only in its own config, one request each, so the search is paced and remembered.
SEARCH_PAUSE = 0.25


class Proxmox(ApiSource):
    """The `proxmox` source."""

    def __init__(self, url: str, token_file: str, ca_file: str | None, interval: float) -> None:
        super().__init__(interval, ca_file)
        self._url, self._token_file = urlsplit(url), token_file
        self._vmid: int | None = None
        self._others: set[int] = set()

    def look(self, machine: Machine) -> Hypervisor:
        connection = http.client.HTTPSConnection(self._url.netloc, timeout=TIMEOUT, context=self.tls())
        try:
            listed = self._get(connection, "/cluster/resources?type=vm")
            vms = {int(vm["vmid"]): vm for vm in listed if vm["type"] == "qemu" and not vm.get("template")}
            if self._vmid not in vms:
                self._vmid = self._find(connection, vms, machine)
            # `node` flips just before the VM resumes, so it holds during a migration (lock=migrate) too.
            return named(str(vms[self._vmid]["node"]), guest=f"proxmox:{self._vmid}")
        except (OSError, http.client.HTTPException) as error:
            raise self.unreachable(error) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise NoAnswer(
                "the reply is not Proxmox VE's; check the url, usually https://HOST:8006"
            ) from None
        finally:
            connection.close()

    def _find(self, connection: http.client.HTTPSConnection, vms: dict[int, Any], machine: Machine) -> int:
        # The cloud controller's providerID is proxmox://REGION/VMID or proxmox://UUID.
        provider = machine.provider_id.removeprefix("proxmox://")
        numbered = re.fullmatch(r"proxmox://[^/]*/(\d+)", machine.provider_id)
        hinted = int(numbered[1]) if numbered else None
        uuids = uuid_spellings(machine.uuid) or uuid_spellings(provider)
        if not uuids:
            if hinted is None or hinted not in vms:
                raise NoAnswer("this node has neither a system UUID nor a visible VM in its providerID")
            return hinted

        def likelihood(vmid: int) -> tuple[bool, bool]:
            return vmid != hinted, not names.same_host(machine.name, vms[vmid].get("name", ""))

        self._others &= set(vms)
        # A stopped VM cannot be us, though a restored copy of us has our UUID.
        running = [vmid for vmid, vm in vms.items() if vm.get("status") != "stopped"]
        for vmid in sorted(set(running) - self._others, key=likelihood):
            path = f"/nodes/{quote(vms[vmid]['node'], safe='')}/qemu/{vmid}/config"
            config = self._get(connection, path, optional=True)
            if config is not None:
                found = re.search(r"(?:^|,)uuid=([0-9a-fA-F-]+)", config.get("smbios1", ""))
                if found and found[1].lower() in uuids:
                    return vmid
                self._others.add(vmid)
            time.sleep(SEARCH_PAUSE)
        raise NoAnswer(
            f"none of {len(vms)} visible VMs has UUID {uuids[0]}; give the token VM.Audit on this VM"
        )

    def _get(self, connection: http.client.HTTPSConnection, path: str, optional: bool = False) -> Any:
        token = read_secret(self._token_file).strip().removeprefix("PVEAPIToken=")
        if not re.fullmatch(r"[!-~]+@[!-~]+![!-~]+=[!-~]+", token):
            raise NoAnswer(f"{self._token_file} must hold one line like USER@REALM!TOKENID=SECRET")
        base = self._url.path.removesuffix("/api2/json")
        connection.request(
            "GET", f"{base}/api2/json{path}", headers={"Authorization": f"PVEAPIToken={token}"}
        )
        response = connection.getresponse()
        body = response.read(MAX_REPLY)
        if response.status == 200:
            return json.loads(body)["data"]
        if response.status == 401:
            raise NoAnswer("the API refused the token (401); check tokenFile and the token's expiry")
        if optional:
            return None  # that VM's node is down, or the VM has just left it
        raise NoAnswer(f"the API answered {response.status}; check the url and that the token has VM.Audit")


def vm_id(machine: Machine, guest: str) -> str | None:
    """A source reports the VM as proxmox:VMID, and the cloud controller as proxmox://REGION/VMID."""
    known_as = guest if guest.startswith("proxmox") else machine.provider_id
    found = re.fullmatch(r"proxmox:(?://[^/]*/)?([0-9]+)", known_as)
    return found[1] if found else None


def _migration_command(machine: Machine, guest: str, target: str) -> str | None:
    """Where no source has named the VM's id, the command looks it up by the UUID in the VM's config."""
    number, uuid = vm_id(machine, guest), checked_uuid(machine)
    if number is None and uuid:
        number = f'"$(basename -s .conf "$(grep -il uuid={uuid} /etc/pve/qemu-server/*.conf)")"'
    return number and f"qm migrate {number} {target.partition('.')[0]} --online --with-local-disks"


MOVER = Mover(
    name="proxmox",
    knows=lambda machine, guest: vm_id(machine, guest) is not None,
    command=_migration_command,
    runs_on_source=True,
    caveat="If a VM has local disks, Proxmox copies them during its move. On a 1G link that takes about "
    "90 s for each 10 GB, and fills the link for every tenant meanwhile.",
)


def rule_commands(name: str, ids: Sequence[str], hosts: Sequence[str]) -> list[str]:
    """An HA rule by which the VMs prefer those hosts, or with no hosts are kept apart."""
    resources = [f"vm:{number}" for number in ids]
    nodes = ",".join(host.partition(".")[0] for host in hosts)
    kind, *flags = (
        ("node-affinity", "--nodes", nodes, "--strict", "0")
        if hosts
        else ("resource-affinity", "--affinity", "negative")
    )
    rule = ["ha-manager", "rules", "add", kind, name, "--resources", ",".join(resources), *flags]
    return [*(f"ha-manager add {each}" for each in resources), shlex.join(rule)]
