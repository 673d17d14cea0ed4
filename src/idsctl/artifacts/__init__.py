"""Reading and writing the files that commands pass to each other."""
