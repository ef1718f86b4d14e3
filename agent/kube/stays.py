"""The pods that have been stranded on a node, in the annotation storage.node/stays.

By these a pod's history reaches back to the node that it was moved from.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Literal

from agent.kube import keys
from agent.kube.history import KEPT
from agent.kube.node import Node
from agent.kube.pods import Pod
from agent.kube.record import Moment, Stored

MOST_STAYS = 64


class Stay(Stored):
    pod: str  # its namespace and name
    uid: str
    since: Moment
    until: Moment | None = None
    owner: str = ""  # the uid of a controller that gives each replacement a new name
    pools: tuple[str, ...] = ()

    @classmethod
    def of(cls, pod: Pod, pools: Collection[str]) -> "Stay":
        owner = pod.owner.uid if pod.owner and pod.owner.kind != "StatefulSet" else ""
        since = datetime.fromisoformat(pod.created)
        return cls(pod=pod.title, uid=pod.uid, since=since, owner=owner, pools=tuple(sorted(pools)))


class Stays(Stored):
    schema_version: Literal[1]
    node: str
    stays: tuple[Stay, ...] = ()


def on(node: Node) -> tuple[Stay, ...]:
    saved = Stays.parse(node.annotations.get(keys.STAYS))
    return saved.stays if saved and saved.node == node.name else ()


def followed(
    old: Sequence[Stay], stranded: Sequence[Stay], running: Collection[str], now: datetime
) -> tuple[Stay, ...]:
    """`running` holds uids. Stays that have ended make room for new ones, the oldest first."""
    stays = [
        each if each.until or each.uid in running else each.model_copy(update={"until": now}) for each in old
    ]
    known = {each.uid for each in stays}
    room = max(MOST_STAYS - sum(not each.until for each in stays), 0)
    stays += sorted((each for each in stranded if each.uid not in known), key=lambda each: each.uid)[:room]
    if stays == list(old):
        return tuple(old)  # expiry alone is not worth a write
    stays = [each for each in stays if not each.until or each.until > now - KEPT]
    return tuple(sorted(stays, key=lambda each: (not each.until, each.until or now))[-MOST_STAYS:])
