"""The rules that turn measurements into a tier, conditions and taints. They do no I/O and read no clock."""
