"""`history`: what a node, a hypervisor or a tenant has been through in the last 30 days."""
