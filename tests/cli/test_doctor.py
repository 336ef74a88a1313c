import ctypes
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ranks import faults

from distpairs.backends import discovery
from distpairs.backends.cuda.device import requirement
from distpairs.cli import doctor, main
from distpairs.engine.record import RankRecord
from distpairs.mpi.binding import DeviceInfo

DOCTOR = [sys.executable, "-m", "distpairs", "doctor", "--devices", "cpu"]
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
CPU = DeviceInfo("cpu", 0, "a processor", "cpu")
GPUS = [DeviceInfo("cuda", index, "a GPU", name) for index, name in enumerate("ABC")]


def test_every_device_is_tested(distpairs, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "a secret")
    report = distpairs("doctor")
    assert socket.gethostname() in report
    for info in discovery.search()[0]:
        assert re.search(rf"{re.escape(str(info))} +ok", report)
    assert "a secret" not in report


@pytest.mark.parametrize(
    ("fault", "cause"), [(faults.fail, "fell off the bus"), (faults.skip_a_tile, "pairs")]
)
def test_a_device_that_fails_or_miscounts(fault, cause, capsys, monkeypatch):
    faults.inject(monkeypatch.setattr, fault)
    assert main(["doctor", "--devices", "cpu"]) == 1
    assert re.search(rf"cpu:0 .* FAILED: .*{cause}", capsys.readouterr().out)


def test_pairs_in_the_wrong_bins(capsys, monkeypatch):
    shifted = doctor._expected()[..., ::-1]
    monkeypatch.setattr(doctor, "_expected", lambda: shifted)
    assert main(["doctor", "--devices", "cpu"]) == 1
    assert "bins differ from brute force" in capsys.readouterr().out


def test_a_broken_package_fails_and_the_rest_is_still_reported(capsys, monkeypatch):
    def search(kinds):
        if kinds == ["opencl"]:
            raise ImportError("libOpenCL.so.1: cannot open")
        return discovery.search(["cpu"] if kinds == ["cpu"] else [])

    monkeypatch.setattr(doctor, "search", search)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert re.search(r"opencl +FAILED: ImportError: libOpenCL", report)
    assert re.search(r"cpu:0 .* ok", report)


def test_a_kind_that_is_named_and_absent_fails(capsys, monkeypatch):
    monkeypatch.setenv("DISTPAIRS_FPGA_BINARIES", "misspelt.aocx")
    assert main(["doctor", "--devices", "fpga"]) == 1
    report = capsys.readouterr().out
    assert re.search("as a job +FAILED", report) and "No job will run" in report


@pytest.mark.skipif(not MPIEXEC, reason="no mpiexec")
def test_every_rank_is_reported_once():
    report = subprocess.check_output([MPIEXEC, "-n", "2", *DOCTOR], text=True)
    assert re.findall(rf"^ +(\d) +{socket.gethostname()} .* GB", report, re.M) == ["0", "1"]
    assert re.search(r"0-1 +cpu:0 .* ok", report)


def test_a_wrong_launcher_is_advice():
    srun_with_no_mpi = os.environ | {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4"}
    report = subprocess.check_output(DOCTOR, env=srun_with_no_mpi, text=True)
    assert re.search(r"To change:\n- Each rank is on its own: .* started 4 ranks", report)


def test_gpus_are_tested_once_by_their_drivers_and_idle_ones_are_advice(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    ranks = [doctor.Rank("a", frozenset([k]), 10**11, "none", "", [CPU, *GPUS]) for k in range(2)]
    drivers = [RankRecord(k, "a", str(GPUS[k]), "cuda", 1) for k in range(2)]
    assert doctor._devices_to_check(ranks, drivers) == [[CPU, GPUS[0], GPUS[2]], [CPU, GPUS[1]]]
    advice = " ".join(doctor._advice_for(0, ranks, drivers))
    assert "may use 2 of 64 cores" in advice
    assert "No rank drives 1 of the 3 accelerators on a. Start 4 ranks" in advice
    assert not list(doctor._advice_for(1, ranks, drivers))


@pytest.mark.parametrize(
    ("version", "capability", "needed"),
    [
        (13000, (9, 0), "cupy-cuda13x[ctk]"),
        (13000, (7, 0), "cupy-cuda12x[ctk]"),
        (12040, (8, 0), "cupy-cuda12x[ctk]"),
        (11080, (8, 0), "a driver for CUDA 12"),
        (12040, (5, 2), "needs 6.0"),
    ],
)
def test_the_cupy_that_suits_a_gpu(version, capability, needed, monkeypatch):
    def answer(reference, value):
        reference._obj.value = value

    driver = SimpleNamespace(
        cuDriverGetVersion=lambda to: answer(to, version),
        cuDeviceGetAttribute=lambda to, attribute, index: answer(to, capability[attribute - 75]),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    assert needed in requirement(0)
