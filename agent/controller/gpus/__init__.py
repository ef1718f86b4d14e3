"""GPU nodes: keeping them for GPU pods, and letting a GPU pod past a fence where the operator allows it."""
