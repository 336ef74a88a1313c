"""The ranks of a job. Nothing else imports mpi4py."""
