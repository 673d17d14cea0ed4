"""Running again and again over a directory, and handling everything in it exactly once."""
