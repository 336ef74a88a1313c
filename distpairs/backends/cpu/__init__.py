"""Processors, through C kernels."""
