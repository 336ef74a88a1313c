from types import SimpleNamespace

import numpy as np

from distpairs.count import job as count
from distpairs.count.options import CountOptions
from distpairs.jobs.context import Context
from distpairs.jobs.options import JobOptions
from distpairs.jobs.result import Result, read_result
from distpairs.jobs.run import run_job


def test_a_job_from_python_writes_nothing_unless_asked(tmp_path):
    np.save("a.npy", [[0, 0, 0], [1, 0, 0], [3, 0, 0]])
    result = run_job(count, CountOptions.parse({"points": "a.npy", "bins": [1, 2, 3]}), Context())
    assert result["counts"].tolist() == [1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_a_job_that_counts_no_pairs_gets_a_world_and_a_device():
    def run(options, context):
        context.progress(0.5)
        return Result("toy", {"seen": np.array([context.world.size, context.device.threads])})

    shares = []
    options = JobOptions.parse({"devices": "cpu", "threads": 2, "output": "out.h5"})
    run_job(SimpleNamespace(run=run), options, Context(show=shares.append))
    result = read_result("out.h5")
    assert (result["seen"].tolist(), shares) == ([1, 2], [0.5])
    assert (result.ranks[0]["kind"], result.timeline[0]["activity"]) == ("cpu", "compute")
