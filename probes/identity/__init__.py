"""Which hypervisor is this VM on? One file per source."""
