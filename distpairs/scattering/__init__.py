"""From a model to its scattering curve, and from a measured curve to a fitted model."""
