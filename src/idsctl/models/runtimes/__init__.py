"""Scoring stored models without the libraries that trained them."""
