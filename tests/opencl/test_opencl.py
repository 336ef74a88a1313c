"""What is particular to OpenCL. tests/counting/test_kernels.py holds it to the contract."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from distpairs import count_pairs
from distpairs.backends.discovery import find_all
from distpairs.backends.opencl import device as opencl
from distpairs.backends.opencl.runtime import hardware_is_registered
from distpairs.base.errors import InputError

FOUND = [info for info in find_all() if info.kind == "opencl"]
pytestmark = pytest.mark.skipif(not FOUND, reason="no OpenCL device")


@pytest.mark.parametrize("extension", opencl.EXTENSIONS)
def test_a_device_without_an_extension_is_refused_with_the_reason(extension, monkeypatch):
    monkeypatch.setattr(opencl, "_lacking", lambda device: [extension])
    with pytest.raises(InputError, match=f"has no .*{extension}"):
        count_pairs(np.eye(3), edges=[0, 2], devices="opencl")


def test_a_processor_is_no_default():
    stand_ins = [info for info in FOUND if info.name.startswith(("pthread", "cpu"))]
    if not stand_ins:
        pytest.skip("no PoCL")
    assert not any(info.by_default for info in stand_ins)


@pytest.mark.skipif(sys.platform != "linux", reason="drivers are registered in files only on Linux")
def test_only_a_driver_for_hardware_is_worth_loading(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    (tmp_path / "pocl.icd").write_text("libpocl.so.2\n")
    assert not hardware_is_registered()
    (tmp_path / "amdocl64.icd").write_text("libamdocl64.so\n")
    assert hardware_is_registered()


def test_oclgrind_finds_no_race_and_no_bad_access(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    if not shutil.which("oclgrind"):
        assert "opencl" not in os.environ.get("DISTPAIRS_TEST_REQUIRE", ""), "install oclgrind"
        pytest.skip("no oclgrind")
    log, script = tmp_path / "log", Path(__file__).with_name("under_oclgrind.py")
    # Oclgrind cannot run what LLVM leaves of inlined functions. It exits with 0 whatever it finds.
    no_inlining = ["--build-options", "-cl-opt-disable -Dalways_inline=noinline"]
    oclgrind = ["oclgrind", "--data-races", "--max-wgsize", "128", *no_inlining, "--log", log]
    done = subprocess.run([*oclgrind, sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Oclgrind") == 11
    assert not log.read_text()[:3000]
