import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import tifffile

import distpairs

TARGETS = ["out.h5:/y", "out.tif", "out.raw"]


def run(pipeline, **options):
    return distpairs.stream(pipeline, **{"devices": "cpu", "threads": 2} | options)


def load(target, shape=None, dtype=np.float32):
    """A file's frames, by other means than ours."""
    name, _, member = target.partition(":")
    if member:
        with h5py.File(name) as file:
            return file[member][...]
    if name.endswith(".tif"):
        with tifffile.TiffFile(name) as file:
            return np.stack([page.asarray() for page in file.pages])
    return np.fromfile(name, dtype).reshape(-1, *shape)


def start(pipeline, *flags, **settings):
    command = [sys.executable, "-m", "distpairs", "stream", "--devices", "cpu", *flags, pipeline]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **settings)


def wait_for_file(name, size, process):
    while not Path(name).exists() or Path(name).stat().st_size < size:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
