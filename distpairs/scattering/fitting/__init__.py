"""`fit`: models with parameters, one solver for them all, and one kind of result."""
