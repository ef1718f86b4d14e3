"""`plan`: what moving VMs would do to their tiers and to the storage pods on them."""
