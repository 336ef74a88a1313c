"""Plain counts of pairs."""
