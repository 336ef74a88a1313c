"""Devices that fail, miscount or slow down, made by wrapping the real driver."""

import time

from distpairs.backends.discovery import driver_for
from distpairs.base.errors import DeviceError
from distpairs.engine import worker


def inject(patch, fault, after=0):
    """From its run number `after` on, this process's device has the fault.

    `patch` is `monkeypatch.setattr`, or plain `setattr`. A fault is called in place of
    `driver.count`, as `fault(count, run)`.
    """
    runs = []

    def faulty_driver(device):
        driver = driver_for(device)
        count = driver.count

        def faulty_count(run):
            runs.append(run)
            return count(run) if len(runs) <= after else fault(count, run)

        driver.count = faulty_count
        return driver

    patch(worker, "driver_for", faulty_driver)
    return runs


def fail(count, run):
    count(run[:1])
    raise DeviceError("the card fell off the bus")


def skip_a_tile(count, run):
    count(run[1:])


def delay(seconds):
    def fault(count, run):
        time.sleep(seconds)
        count(run)

    return fault
