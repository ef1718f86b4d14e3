"""`survey`: measure every node once, before anything is installed."""
