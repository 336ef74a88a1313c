"""GPUs of any maker, through pyopencl."""
