"""The `steer` controller, with one file or folder for each feature that keeps storage pods near storage."""
