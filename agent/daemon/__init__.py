"""The agent's only threads and only clock. It runs what `schedule` says, and decides nothing."""
