"""`history`: what a node or a pod has been through in the last 30 days."""
