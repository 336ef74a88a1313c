"""Two-point correlation functions: catalogues, regions, estimators and covariance."""
