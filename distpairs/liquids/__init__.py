"""Radial distribution functions of simulations."""
