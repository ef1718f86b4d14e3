"""`map`: a picture of the hypervisors, their VMs and the links between them."""
