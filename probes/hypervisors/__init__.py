"""How a VM learns the name of its hypervisor, with one file for each platform."""
