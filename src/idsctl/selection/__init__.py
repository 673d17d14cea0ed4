"""Feature selection: one fitness function and the searches over it."""
