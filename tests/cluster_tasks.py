"""Tasks for the cluster tests, in a module that the workers can import."""

import os
import time

from threadpoolctl import threadpool_info

from spatialregression.core.errors import InputError
from spatialregression.core.progress import thread_count


def weighted_sum(values, weight):
    return float(values.sum() * weight)


def die_once(marker, item):
    """Ends the worker that first reaches item 3, as a crash would."""
    if item == 3 and not marker.exists():
        marker.touch()
        os._exit(1)
    time.sleep(0.02)
    return item**2


def threads_in_use(_item):
    return {thread_count(), *(pool["num_threads"] for pool in threadpool_info())}


def refuse(item):
    raise InputError(f"Item {item} is wrong.")
