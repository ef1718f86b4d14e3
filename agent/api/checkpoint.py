"""The private part of the evidence annotation, from which an agent carries on after a restart."""

from pydantic import Field

from agent.api.record import Record, StoredHypervisor
from agent.rules.inputs import Effect


class Checkpoint(Record):
    """The whole annotation: the public `Record`, and the fields that only the node's own agent reads."""

    override: str = ""  # The note of a pin or a pause, so that a change of it is written.
    reassessed: str = ""  # The id of the last request that was acted on.
    effect: Effect = Effect.SOFT

    last_hypervisor: StoredHypervisor | None = None
    overruled: tuple[tuple[str, str], ...] = ()  # The source and name of answers that a fresher one beat.
    link_speeds: dict[str, int] = Field(default={})

    measured: bool = False
    path_known: bool = False
    stalling_osd_hosts: tuple[str, ...] = ()
    stalling_writes: bool = False

    def gist(self) -> object:
        """The part whose change is worth a write. Figures ride along."""
        own = self.model_dump(
            exclude={
                "time": True,
                "paths": True,
                "source": True,
                "sources": True,
                "guest": True,
                "degraded": {"message"},
                "also_degraded": {"__all__": {"message"}},
                "conditions": {"__all__": {"message"}},
                "volume": True,
                "route": True,
                "stall_seconds": True,
                "pools": True,
            }
        )
        # Volume figures come hours apart, and a first one should not wait for a heartbeat.
        sized = self.volume and (
            bool(self.volume.read_bits_per_second),
            bool(self.volume.write_bits_per_second),
        )
        return own, sized, {name: pool.gist() for name, pool in self.pools.items()}
