"""Measure one thing and return a typed result. Nothing here knows of Kubernetes or of the agent."""
