"""What is particular to OpenCL. tests/counting/test_kernels.py holds it to the contract."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from distpairs import count_pairs
from distpairs.backends.discovery import search
from distpairs.backends.opencl import device as opencl
from distpairs.backends.opencl import runtime
from distpairs.backends.opencl.runtime import hardware_is_registered
from distpairs.base.errors import DeviceError, InputError

FOUND = [info for info in search()[0] if info.kind == "opencl"]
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


def processor():
    return opencl._devices()[FOUND[0].index]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("pyopencl.characterize.has_src_build_cache", lambda device: False)
    assert runtime.compiled(processor(), "kernel void uncached(void) {}", ()).num_kernels == 1
    with pytest.raises(DeviceError, match=r"(?s)cannot compile.*misspelt"):
        runtime.compiled(processor(), "kernel void broken(void) { misspelt; }", ())


def test_the_loader_answers_what_pyopencl_cannot_ask():
    import pyopencl as cl

    name = runtime._queried(processor(), cl.device_info.NAME, 1000)
    assert name.rstrip(b"\0").decode() == processor().name


def test_a_gpu_with_a_uuid_is_the_device_that_cuda_sees(monkeypatch):
    monkeypatch.setattr(runtime, "_queried", lambda *asked: bytes(range(16)))
    gpu = SimpleNamespace(extensions="cl_nv_device_attribute_query cl_khr_device_uuid")
    assert runtime.identity(gpu, 0) == runtime.identity(gpu, 3) == bytes(range(16)).hex()


def test_nvidia_gpus_that_differ_only_in_their_domain():
    bus = {"extensions": "cl_nv_device_attribute_query", "pci_bus_id_nv": 1, "pci_slot_id_nv": 0}
    first, second = (SimpleNamespace(pci_domain_id_nv=domain, **bus) for domain in (9, 0x19))
    assert runtime.identity(first, 0) == runtime.identity(first, 1) != runtime.identity(second, 0)


def test_amd_gpus_that_differ_only_in_their_domain(tmp_path, monkeypatch):
    def identities(process, shown):
        monkeypatch.setattr(os, "getpid", lambda: process)
        common = {
            "extensions": "cl_amd_device_attribute_query",
            "topology_amd": SimpleNamespace(bus=-63, device=0, function=0),
            "platform": SimpleNamespace(get_devices=lambda: gpus),
        }
        gpus = [SimpleNamespace(handle=handle, **common) for handle in range(shown)]
        return {runtime.identity(gpu, index) for index, gpu in enumerate(gpus)}

    monkeypatch.setattr(runtime, "AMD_GPUS", tmp_path)
    (tmp_path / "0000:c1:00.0").touch()
    assert identities(1, shown=1) == identities(2, shown=1)
    (tmp_path / "0001:c1:00.0").touch()
    assert len(identities(1, shown=2) | identities(2, shown=2)) == 2
    assert len(identities(1, shown=1) | identities(2, shown=1)) == 2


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
