"""`survey`: measure every node before anything is installed."""
