"""ICMP, the OSD banner, and facts about routes and links."""
