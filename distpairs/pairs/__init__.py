"""What is counted: points, bins, plans, blocks and histograms. No device and no MPI."""
