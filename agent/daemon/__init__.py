"""The per-node loop: when to probe, and the metrics and health endpoints."""
