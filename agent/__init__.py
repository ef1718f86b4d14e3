"""The storage-proximity agent, its controller and its commands."""
