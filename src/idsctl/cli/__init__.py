"""The command line. It parses options, calls `api`, and prints.

- `main`: the `idsctl` command, with a subcommand for each function of the API.
- `typer_parameters`: Typer's parameters, derived from the API's signatures.
- `typer_command`: sections of the help, and options that come from the environment (`Command`).
- `subcommands`: calling the API, and printing what it returns.
- `console`: messages on stderr, and the end of a run (`Console`).
- `exit_codes`: what a run tells the shell (`ExitCode`).
- `progress_bar`: progress on a terminal or in a log (`ProgressBar`).
- `interrupts`: Ctrl-C on a live pipe.
- `startup`: threads and imports, which are set for the whole process.
"""
