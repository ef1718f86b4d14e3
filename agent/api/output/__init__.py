"""What each command reports. Its table and its `-o json` both show one of these documents."""
