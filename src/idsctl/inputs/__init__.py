"""From paths and standard input to batches of flows."""
