"""From verdicts to the connections that are to be cut. Nothing here applies a rule."""
