"""The configuration file: its keys, its units and its errors."""
