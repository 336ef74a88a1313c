"""From files, arrays and mocks to catalogues: named columns, whose rows the ranks share out."""
