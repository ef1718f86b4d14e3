"""Which probe runs when. Like the rules, the schedulers do no I/O, so the simulator can run them."""
