"""What the operator's commands conclude from the cluster. The commands only print it."""
