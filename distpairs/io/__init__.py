"""File formats: tables, results and job files."""
