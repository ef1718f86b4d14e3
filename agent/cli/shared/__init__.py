"""What several commands need: their flags, the terminal, and their picture of the cluster."""
