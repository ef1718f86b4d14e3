"""Fences: pods whose anti-affinity keeps storage pods off a node that is far from storage."""
