"""APE smearing of SU(3) gauge fields."""
