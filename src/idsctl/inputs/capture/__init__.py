"""Packet captures: containers give frames, frames give packets, packets give flows."""
