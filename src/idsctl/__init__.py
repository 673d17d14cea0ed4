"""Cooperative intrusion detection over flow tables and packet captures."""

from idsctl._internal.process import configure_libraries

__version__ = "0.1.0"

configure_libraries()  # Here, since a command, a program and a worker all import this first.
