"""Ranks: their world, their devices, and how work is dealt to them and recorded."""
