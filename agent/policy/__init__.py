"""Evidence and time in, verdict out. No I/O and no clock. docs/tiers.md states the rules."""
