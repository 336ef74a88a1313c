"""The example job finds what the simulated detector planted."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stream.helpers import run

from distpairs import read_result
from distpairs.base.kernels import shipped
from distpairs.cli import main

JOB = shipped("configs") / "kalypso.toml"


@pytest.mark.parametrize(("position", "kilohertz"), [(140, 87), (71, 412)])
def test_the_job(device, capsys, position, kilohertz):
    if device == "opencl" and position != 140:
        pytest.skip("once will do")
    planted = f"position={position} frequency={kilohertz}e3 number=12"
    text = JOB.read_text().replace("position=140 frequency=87e3 number=300", planted)
    Path("job.toml").write_text(text)
    assert main(["run", "job.toml", "--devices", device]) == 0
    result = read_result("kalypso.h5")
    channel, step = np.unravel_index(result["spectrum"].argmax(), result["spectrum"].shape[1:])
    assert np.median(result["position"]) == channel == position
    assert (step + 1) * 2700 / 1024 == pytest.approx(kilohertz, abs=2700 / 2048)
    assert (result.attributes["frames"], result.attributes["lost_frames"]) == (12, 0)
    assert result["tasks/name"][~(result["tasks/seconds"] > 0)].tolist() == []  # none is untimed
    out, err = capsys.readouterr()
    for text in (f"(kHz) {(step + 1) * 2700 / 1024:.4g} of row {position}", "99th percentile"):
        assert text in out, f"stdout:\n{out}\nstderr:\n{err}"
    if device == "cpu" and position == 140:
        assert main(["show", "kalypso.h5", "--plot", "kalypso.png"]) == 0


def test_the_whole_chain_equals_numpy(device):
    def recorded(properties):
        return run(f"kalypso {properties} ! memory-out name=y")["y"]

    raw = recorded("number=3")
    assert raw.max() > 0x3FFF  # so the mask matters
    background, unmodulated = (
        (recorded(f"run={name} number=8") & 0x3FFF).mean((0, 1))
        for name in ("background", "unmodulated")
    )
    corrected = np.pad(((raw & 0x3FFF) - background) / unmodulated, ((0, 0), (0, 0), (1, 1)))
    smooth = (corrected[..., :-2] + corrected[..., 1:-1] + corrected[..., 2:]) / [2, *[3] * 254, 2]
    power = (np.abs(np.fft.rfft(smooth, axis=1)[:, 1:]) ** 2).mean(0).T

    pipeline = tomllib.loads(JOB.read_text())["pipeline"]
    pipeline = pipeline.replace("ring-in name=detector", "memory-in name=x")
    pipeline = pipeline.replace("ring-out name=feedback when-full=drop slots=1024", "null")
    result = run(pipeline, objects={"x": raw}, devices=device)
    assert_allclose(result["spectrum"][0], power, rtol=2e-3, atol=1e-6)
    at_peaks = np.take_along_axis(smooth, result["position"].swapaxes(1, 2), 2)[..., 0]
    assert_allclose(at_peaks, smooth.max(2), rtol=1e-6)
