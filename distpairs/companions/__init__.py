"""Tools that share the devices and ranks of the pair engine, and nothing else of it."""
