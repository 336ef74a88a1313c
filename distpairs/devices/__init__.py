"""Finds devices, compiles kernels for them, copies to them and launches on them."""
