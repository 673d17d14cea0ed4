"""Cooperative intrusion detection over flow tables and packet captures."""

__version__ = "0.1.0"
