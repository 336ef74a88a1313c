"""The kinds of device. Each folder finds, compiles for and drives its own."""
