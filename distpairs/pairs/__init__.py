"""What is counted: points, bins, index, query and channels. No device and no MPI."""
