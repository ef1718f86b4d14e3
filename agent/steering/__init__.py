"""The optional cluster-wide controller: fences, the reserve, stranded pods and silent agents."""
