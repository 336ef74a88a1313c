"""`python -m distpairs`."""

from distpairs.cli import main

raise SystemExit(main())
