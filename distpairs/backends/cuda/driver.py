"""The GPU driver, on CUDA."""

from distpairs.backends.gpu import GpuDriver

make_driver = GpuDriver
