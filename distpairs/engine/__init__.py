"""Counts queries on the devices of a pool."""
