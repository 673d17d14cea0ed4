"""Scoring a stream of flows, and voting on the scores."""
