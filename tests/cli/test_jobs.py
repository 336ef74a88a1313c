import numpy as np

from distpairs.counting.job import count
from distpairs.counting.options import CountOptions
from distpairs.files.results import Result, read_result
from distpairs.jobs import run_job
from distpairs.options import JobOptions


def test_a_job_from_python_writes_nothing_unless_asked(tmp_path):
    np.save("a.npy", [[0, 0, 0], [1, 0, 0], [3, 0, 0]])
    result = run_job(count, CountOptions.parse({"points": "a.npy", "bins": [1, 2, 3]}))
    assert result["counts"].tolist() == [1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_a_job_that_counts_no_pairs_gets_a_world_and_a_device():
    def compute(options, world, device, progress):
        progress(0.5)
        return Result("toy", {"seen": np.array([world.size, device.threads])})

    shares = []
    options = JobOptions.parse({"devices": "cpu", "threads": 2, "output": "out.h5"})
    run_job(compute, options, progress=shares.append)
    result = read_result("out.h5")
    assert (result["seen"].tolist(), shares) == ([1, 2], [0.5])
    assert (result.ranks[0]["kind"], result.timeline[0]["activity"]) == ("cpu", "compute")
