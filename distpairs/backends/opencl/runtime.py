"""Lists the devices of every OpenCL driver, for the `opencl` and the `fpga` kinds alike."""

import os
import sys
import warnings
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from distpairs.backends.device import Absent
from distpairs.base.errors import DeviceError

# Drivers that run kernels on the processor, by a word in their library's name.
STAND_INS = ("pocl", "intelocl", "oclgrind")
FPGA_PLATFORMS = ("FPGA", "Xilinx")
EMULATOR_PACKAGE, EMULATOR_LIBRARY = "intel-opencl-fpga-emu-rt", "libintelocl_emu.so"


def hardware_is_registered() -> bool:
    """Whether a driver for a GPU or a board may be there. Loading them to ask takes a second."""
    if sys.platform != "linux":
        return True
    place = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    files = [*place.glob("*.icd"), *Path(sys.prefix, "etc/OpenCL/vendors").glob("*.icd")]
    drivers = [file.read_text(errors="replace") for file in files if os.access(file, os.R_OK)]
    drivers += filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
    if place.suffix in (".icd", ".so"):
        drivers.append(place.name)
    return any(not any(word in driver.lower() for word in STAND_INS) for driver in drivers)


@cache
def every_device() -> list[Any]:
    if find_spec("pyopencl") is None:
        raise Absent("pyopencl is not installed: pip install 'distpairs[opencl]'")
    import pyopencl as cl

    # The loader reads this once, at its first call. pip cannot register the emulator itself.
    named = os.environ.get("OCL_ICD_FILENAMES", "")
    if (emulator := _emulator_library()) and EMULATOR_LIBRARY not in named:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, [named, emulator]))
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # there is no driver
        return []
    return [device for platform in platforms for device in platform.get_devices()]


def is_fpga(device: Any) -> bool:
    return any(word in device.platform.name for word in FPGA_PLATFORMS)


def identity(device: Any, index: int) -> str:
    """Ranks that see different GPUs each call theirs the first, so the bus says more."""
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"nvidia/{device.pci_bus_id_nv}/{device.pci_slot_id_nv}"
    if "cl_amd_device_attribute_query" in device.extensions:
        return f"amd/{device.topology_amd.bus}/{device.topology_amd.device}"
    return f"{device.platform.name}/{device.name}/{index}"


@cache
def context_of(device: Any) -> Any:
    """One for the life of the process, so that its programs are kept from job to job."""
    import pyopencl as cl

    return cl.Context([device])


@cache
def compiled(device: Any, source: str, options: tuple[str, ...]) -> Any:
    """The driver or pyopencl keeps the binary on disk, keyed on source, flags and device."""
    import pyopencl as cl

    try:
        return built(cl.Program(context_of(device), source), ["-w", *options])
    except (cl.Error, KeyError) as error:
        cause = error.__context__ if isinstance(error, KeyError) else error  # from the cache
        raise DeviceError(f"{device.name.strip()} cannot compile a kernel: {cause}") from None


def built(program: Any, options: list[str]) -> Any:
    import pyopencl as cl

    # Drivers log even a clean build. `catch_warnings` is not safe in a worker thread.
    warnings.filterwarnings("ignore", category=cl.CompilerWarning)
    return program.build(options)


def _emulator_library() -> str | None:
    from importlib import metadata

    try:
        files = metadata.files(EMULATOR_PACKAGE) or []
    except metadata.PackageNotFoundError:
        return None
    paths = [Path(str(file.locate())) for file in files if file.name == EMULATOR_LIBRARY]
    return str(paths[0].resolve()) if paths else None
