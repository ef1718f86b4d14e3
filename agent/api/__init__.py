"""What other programs and later releases rely on: our keys on Nodes, and the formats that we store."""
