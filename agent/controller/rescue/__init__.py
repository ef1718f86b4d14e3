"""Move stranded pods back near their storage. docs/rescue.md has the rules."""
