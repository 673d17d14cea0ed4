"""The command line: a thin module per subcommand. Heavy imports wait until one runs."""
