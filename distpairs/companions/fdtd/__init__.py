"""A 2D Yee solver: the resonances of a disc in metal, or of a map of permittivity."""
