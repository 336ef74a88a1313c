"""Reverse Monte Carlo: periodic atoms are moved until they fit measured G(r) and S(q)."""
