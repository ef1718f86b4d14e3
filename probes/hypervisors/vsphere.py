"""vCenter's API, through VMware's own client: the VM's runtime.host. Needs the Read-only role."""

import http.client
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from probes.hypervisors.api import TIMEOUT, ApiSource, read_secret, uuid_spellings
from probes.hypervisors.source import Machine, Mover, NoAnswer, checked_uuid, named
from probes.results import Hypervisor


class Vsphere(ApiSource):
    """The `vsphere` source."""

    def __init__(self, url: str, user: str, password_file: str, ca_file: str | None, interval: float) -> None:
        super().__init__(interval, ca_file)
        self._url, self._user, self._password_file = urlsplit(url), user, password_file
        # One session is kept, since vCenter limits their number and logs every login.
        self._session: Any = None
        self._vm: Any = None
        self._uuid = ""  # As vCenter spells it.

    def look(self, machine: Machine) -> Hypervisor:
        try:
            from pyVmomi import vim, vmodl
        except ImportError:
            raise NoAnswer("pyvmomi is not installed; install the project with its vsphere extra") from None
        try:
            try:
                return self._host(machine)
            except (vim.fault.NotAuthenticated, vmodl.fault.ManagedObjectNotFound):
                self._log_out()
                return self._host(machine)
        except vim.fault.InvalidLogin:
            raise NoAnswer(f"vCenter refused {self._user}; check user and passwordFile") from None
        except vmodl.MethodFault as fault:
            self._log_out()
            kind = type(fault).__name__
            raise NoAnswer(
                f"vCenter answered {kind}; give the user Read-only on the VM and its hosts"
            ) from None
        except NoAnswer:
            raise
        except (OSError, http.client.HTTPException) as error:
            raise self.unreachable(error) from None
        except Exception:  # pyvmomi raises plain Exception for a server that is not vCenter
            raise NoAnswer("the reply is not vCenter's; check the url") from None

    def _host(self, machine: Machine) -> Hypervisor:
        from pyVim.connect import SmartConnect

        uuids = uuid_spellings(machine.provider_id.removeprefix("vsphere://")) + uuid_spellings(machine.uuid)
        if not uuids:
            raise NoAnswer("this node has no system UUID to look for")
        if self._session is None:
            self._session = SmartConnect(
                host=self._url.hostname,
                port=self._url.port or 443,
                user=self._user,
                pwd=read_secret(self._password_file),
                sslContext=self.tls(),
                httpConnectionTimeout=TIMEOUT,
            )
        if self._vm is None:
            index = self._session.content.searchIndex
            found = ((index.FindByUuid(None, uuid, True, False), uuid) for uuid in uuids)
            self._vm, self._uuid = next((each for each in found if each[0]), (None, ""))
        if self._vm is None:
            raise NoAnswer(f"no visible VM has UUID {uuids[0]}; give the user Read-only on this VM")
        return named(self._vm.runtime.host.name, guest=f"vsphere:{self._uuid}")

    def _log_out(self) -> None:
        session, self._session, self._vm = self._session, None, None
        with suppress(Exception):  # it may have ended already
            session.content.sessionManager.Logout()


def vm_uuid(machine: Machine, guest: str) -> str | None:
    """This source reports the VM as vsphere:UUID, and the cloud controller as vsphere://UUID."""
    known_as = guest if guest.startswith("vsphere") else machine.provider_id
    found = re.fullmatch(r"vsphere:(?://)?([0-9a-fA-F][0-9a-fA-F-]+)", known_as)
    return found[1] if found else None


def _find_vm(uuids: Sequence[str]) -> str:
    """A word of shell for the VM's path. govc's own -vm.uuid would be taken for the host's UUID too."""
    searches = "; ".join(f"govc find / -type m -config.uuid {each.lower()}" for each in uuids)
    return f'"$({searches})"'


def _migration_command(machine: Machine, guest: str, target: str) -> str | None:
    """A guest may see its own UUID with some bytes swapped, so without vCenter's word both are sought."""
    uuid = vm_uuid(machine, guest)
    uuids = [uuid] if uuid else uuid_spellings(checked_uuid(machine) or "")
    # We keep a hypervisor's name in lower case, and govc minds the case.
    host = f"\"$(govc find / -type h | grep -i '/{target}$')\""
    return f"govc vm.migrate -host {host} {_find_vm(uuids)}" if uuids else None


MOVER = Mover(
    name="vsphere",
    knows=lambda machine, guest: vm_uuid(machine, guest) is not None,
    command=_migration_command,
    runs_on_source=False,
    caveat="govc needs GOVC_URL and its credentials in the environment. It moves no disks.",
)


def rule_commands(name: str, uuids: Sequence[str], hosts: Sequence[str]) -> list[str]:
    """A DRS rule by which the VMs should run on those hosts, or with no hosts are kept apart."""
    vms = " ".join(_find_vm([uuid]) for uuid in uuids)
    if not hosts:
        return [f"govc cluster.rule.create -name {name} -enable -anti-affinity {vms}"]
    groups = f"-vm-group {name}-vms -host-affine-group {name}-hosts"
    return [
        f"govc cluster.group.create -name {name}-vms -vm {vms}",
        f"govc cluster.group.create -name {name}-hosts -host -- {shlex.join(hosts)}",
        f"govc cluster.rule.create -name {name} -enable -vm-host {groups}",
    ]
