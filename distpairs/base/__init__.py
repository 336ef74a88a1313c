"""What every layer stands on: errors, options, the host, and the kernels' files."""
