"""Devices that fail, miscount or slow down, made by wrapping the real driver."""

import time

from distpairs.backends.discovery import driver_for
from distpairs.base.errors import DeviceError
from distpairs.engine import worker


def inject(patch, fault, after=0):
    """From its tile range number `after` on, this process's device has the fault.

    `patch` is `monkeypatch.setattr`, or plain `setattr`. A fault is called in place of
    `driver.count`, as `fault(count, tiles)`.
    """
    ranges = []

    def faulty_driver(device):
        driver = driver_for(device)
        count = driver.count

        def faulty_count(tiles):
            ranges.append(tiles)
            return count(tiles) if len(ranges) <= after else fault(count, tiles)

        driver.count = faulty_count
        return driver

    patch(worker, "driver_for", faulty_driver)
    return ranges


def fail(count, tiles):
    count(tiles[:1])
    raise DeviceError("the card fell off the bus")


def skip_a_tile(count, tiles):
    count(tiles[1:])


def delay(seconds):
    def fault(count, tiles):
        time.sleep(seconds)
        count(tiles)

    return fault
