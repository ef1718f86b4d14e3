"""`cleanup`: remove all that we have put on the Nodes."""
