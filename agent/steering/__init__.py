"""The optional cluster-wide controller. One file for each duty: a pure decision and a thin loop."""
