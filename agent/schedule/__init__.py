"""Pure. The plan, past runs, the time and a random source in; probes to start and the next deadline out."""
