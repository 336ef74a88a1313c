"""Counts plans on the devices of a pool."""
