"""The DaemonSet's agent, which measures its own node's paths and publishes the verdict on its own Node."""
