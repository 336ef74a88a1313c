"""FPGA boards and Intel's emulator."""
