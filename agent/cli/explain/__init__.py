"""`explain`: why a node has its verdict, or why a pod is where it is."""
