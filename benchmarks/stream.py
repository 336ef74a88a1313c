"""The rate of `distpairs stream`, in GB/s of frames.

python benchmarks/stream.py kalypso --devices cuda    # beside the rate of a pinned copy
python benchmarks/stream.py ufo                       # beside ufo-launch on PoCL
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import distpairs
from distpairs.backends.discovery import bind_device, open_queue
from distpairs.mpi.world import World

MASK = "bit-mask mask=0x3fff"
CHAIN = f"""[ring-in name={{ring}} ! {MASK},
    kalypso run=background number=2 ! {MASK} ! average over-rows=true,
    kalypso run=unmodulated number=2 ! {MASK} ! average over-rows=true
  ] ! flat-field-correct denominator=flat ! moving-average ! [
    argmax ! memory-out name=position last=8,
    transpose ! fft ! power-spectrum ! crop x=1 width=512 ! {{spectra}}]"""
SPECTRA = {
    "averaged": "average ! memory-out name=spectrum",
    "every one": "[null download=true, average ! memory-out name=spectrum]",
}
FRAME_BYTES = 1024 * 256 * 2


def detector(ring: str, slots: int, frames: int) -> None:
    """Like a board's DMA, it costs the host no copy: the slots are filled once, then sent again."""
    pipeline = "kalypso number=16 ! memory-out name=frames"
    recorded = distpairs.stream(pipeline, devices="cpu", threads=1)["frames"]
    with distpairs.RingWriter(ring, (1024, 256), np.uint16, slots=slots) as writer:
        for k, slot in enumerate(writer.reserve(slots)):
            slot[...] = recorded[k % len(recorded)]
        writer.wait_for_reader()
        while frames:
            count = len(writer.reserve(frames))
            writer.publish(count)
            frames -= count


def pinned_copy_rate(devices: str) -> float:
    queue, shape = open_queue(bind_device(World(), devices)), (1 << 26,)
    host, array, rates = queue.pinned(shape, np.uint8), queue.zeros(shape, np.uint8), []
    for _ in range(3):
        started = time.perf_counter()
        for _ in range(8):
            queue.copy_in(host, array)
        queue.wait()
        rates.append(8 * host.nbytes / (time.perf_counter() - started) / 1e9)
    return max(rates)


def kalypso(given: argparse.Namespace) -> None:
    copy = None if given.devices == "cpu" else pinned_copy_rate(given.devices)
    if copy:
        print(f"pinned copy to the device: {copy:.1f} GB/s")
    ring, frames = f"distpairs-benchmark-{os.getpid()}", int(given.gigabytes * 1e9 / FRAME_BYTES)
    for kind in given.spectra:
        process = multiprocessing.get_context("spawn").Process(
            target=detector, args=(ring, given.slots, frames), daemon=True
        )
        process.start()
        pipeline = CHAIN.format(ring=ring, spectra=SPECTRA[kind])
        result = distpairs.stream(
            pipeline, devices=given.devices, batch=given.batch, lanes=given.lanes
        )
        process.join()
        peak = np.unravel_index(result["spectrum"][0].argmax(), result["spectrum"][0].shape)
        assert (np.median(result["position"]), peak) == (140, (140, 32))
        assert result.attributes["frames"] == frames
        rate = result.attributes["bytes"] / result.attributes["flow_seconds"] / 1e9
        share = f", {rate / copy:.0%} of the copy" if copy else ""
        print(f"KALYPSO on {result.ranks[0]['device']}, spectra {kind}: {rate:.2f} GB/s{share}")
        if given.tasks:
            spent = zip(result["tasks/name"], result["tasks/seconds"], strict=True)
            print("  ms:", ", ".join(f"{n.split()[0]} {1000 * s:.0f}" for n, s in spent))


def ufo(given: argparse.Namespace) -> None:
    """Both are whole processes, started as a user would, with their kernels already compiled."""
    side, random = 1024, np.random.default_rng(0)
    frames = int(given.gigabytes * 1e9 / (2 * side**2))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with Path("frames.raw").open("wb") as file:
            for _ in range(frames):
                random.integers(1000, 9000, (side, side), np.uint16).tofile(file)
        random.integers(100, 200, (4, side, side), np.uint16).tofile("darks.raw")
        random.integers(9000, 9900, (4, side, side), np.uint16).tofile("flats.raw")
        read = f"read raw-width={side} raw-height={side} raw-bitdepth=16 path="

        def seconds(program: list[str], number: int, sink: str) -> np.ndarray:
            """By the clock, and of the processor."""
            pipeline = (
                f"[{read}frames.raw number={number}, {read}darks.raw ! average, "
                f"{read}flats.raw ! average] ! flat-field-correct ! fft ! {sink}"
            )
            environment, before = os.environ | {"UFO_DEVICE_TYPE": "cpu"}, os.times()
            subprocess.run(
                [*program, *pipeline.split()], check=True, env=environment, capture_output=True
            )
            *_, user, system, elapsed = np.subtract(os.times(), before)
            return np.array([elapsed, user + system])

        programs = {
            "ufo-launch": ["ufo-launch", "-q"],
            "distpairs": [sys.executable, "-m", "distpairs", "stream", "--devices", "cpu"],
        }
        times = {}
        for name, program in programs.items():
            seconds(program, 2, f"write filename={name}.raw")
            runs = [seconds(program, frames, "null download=true") for _ in range(given.repeats)]
            times[name] = np.min(runs, axis=0)
            print("{}: {:.2f} s, and {:.2f} s of processor time".format(name, *times[name]))
        theirs, ours = (np.fromfile(f"{name}.raw", np.float32) for name in programs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-3)
        ratios = times["ufo-launch"] / times["distpairs"]
        print("the same frames, {:.1f} times as fast ({:.1f} by processor time)".format(*ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["kalypso", "ufo"])
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--gigabytes", type=float, help="default: 2 on the CPU, otherwise 40")
    parser.add_argument("--spectra", nargs="+", choices=list(SPECTRA), default=list(SPECTRA))
    parser.add_argument("--slots", type=int, default=512)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--lanes", type=int)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--tasks", action="store_true", help="print the time of each task")
    given = parser.parse_args()
    given.gigabytes = given.gigabytes or (2 if given.devices == "cpu" else 40)
    {"kalypso": kalypso, "ufo": ufo}[given.workload](given)


if __name__ == "__main__":
    main()
