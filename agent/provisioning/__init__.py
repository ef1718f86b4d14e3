"""Keep the probe pool and its image fit for the cluster as it is now: `prepare --keep`."""
