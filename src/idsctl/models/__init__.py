"""A file per kind of model, the loop that networks share, and the runtimes that score them."""
