"""File formats: one reader of tables, and one format for results."""
