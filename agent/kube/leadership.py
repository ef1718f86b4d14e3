"""Elect the one copy of `steer` that writes, with the `kubernetes` package's election."""

import logging
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any, NoReturn

from kubernetes.client import CoordinationV1Api
from kubernetes.leaderelection.electionconfig import Config
from kubernetes.leaderelection.leaderelection import LeaderElection
from kubernetes.leaderelection.leaderelectionrecord import LeaderElectionRecord
from kubernetes.leaderelection.resourcelock.leaselock import LeaseLock

from agent.kube.api import Api
from agent.kube.errors import ApiError

log = logging.getLogger(__name__)
LEASE = "storage-proximity-steer"
# In seconds, as in Kubernetes' own controllers. A leader stops writing well before another may begin.
LEASE_DURATION, RENEW_DEADLINE, RETRY_PERIOD = 15, 10, 2


class _Lock(LeaseLock):
    def get(self, name: str, namespace: str) -> Any:
        """The package would try again without a word when it may not read the Lease."""
        found, answer = super().get(name, namespace)
        if not found and answer.status != 404:
            raise ApiError(answer.status, f"the API server answered {answer.status} for Lease {name}")
        return found, answer


class Leadership(LeaderElection):
    """A copy that loses the lead stands for election again, so it goes on answering bids meanwhile.

    `_changing` keeps a renewal, which runs in a thread of its own, from undoing `resign`.
    """

    def __init__(self, api: Api, namespace: str) -> None:
        self._lock = _Lock(LEASE, namespace, f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}")
        self._lock.api_instance = CoordinationV1Api(api.connection)
        timing = LEASE_DURATION, RENEW_DEADLINE, RETRY_PERIOD
        super().__init__(Config(self._lock, *timing, self._began, self._ended))
        self._changing = threading.Lock()
        self._leads_until = 0.0
        self._resigned = self._failing = False

    def leads(self) -> bool:
        """It goes by the last renewal, so a process that was frozen does not act on an old lead."""
        return time.monotonic() < self._leads_until

    def knows_the_leader(self) -> bool:
        return self.observed_record is not None

    def stand(self) -> NoReturn:
        while True:
            self.run()

    def try_acquire_or_renew(self) -> bool:
        with self._changing:
            asked_at = time.monotonic()
            try:
                won = not self._resigned and bool(super().try_acquire_or_renew())
            except ApiError as error:
                if not self._failing:
                    log.warning("cannot take part in the election of a leader: %s", error)
                self._failing = True
                return False
            self._failing = False
            if won:
                self._leads_until = asked_at + RENEW_DEADLINE
            return won

    def resign(self) -> None:
        """Free the Lease, so that the next copy need not wait for it to expire."""
        with self._changing, suppress(ApiError):
            led, self._leads_until, self._resigned = self.leads(), 0.0, True
            if not led:
                return
            found, record = self._lock.get(LEASE, self._lock.namespace)
            if found and record.holder_identity == self._lock.identity:
                self.update_lock(LeaderElectionRecord("", "1", record.acquire_time, record.renew_time))

    def _began(self) -> None:
        log.info("this copy of steer now leads")

    def _ended(self) -> None:
        log.warning("this copy of steer no longer leads, since it could not renew Lease %s", LEASE)
