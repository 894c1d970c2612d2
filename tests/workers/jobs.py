"""Functions for the pool's tests to run in workers."""

import os
import time

from vaiven.core.errors import Refused
from vaiven.workers import call_service, create_temp_directory, notify_service, run_step
from vaiven.workers.work_stealing import parallel_map


def echo_with_output(value):
    print("a library's chatter", flush=True)
    os.write(1, b"more of it")
    return value


def raise_refused():
    raise Refused("damaged_file", "It is cut short.")


def call_services():
    for step in range(3):
        notify_service("progress", step)
    notify_service("nobody listens")
    try:
        call_service("fail")
    except Refused as error:
        return call_service("double", 21), error.code


def block_forever():
    notify_service("started", os.getpid())
    time.sleep(600)


def flood_pipe():
    with create_temp_directory() as scratch_directory_path:
        while True:
            notify_service("started", scratch_directory_path, b"x" * 20_000_000)


def exhaust_memory():
    buffers = []
    for _ in range(100):
        buffers.append(b"x" * 10_000_000)
        time.sleep(0.01)


def _divide_slowly(number):
    time.sleep(0.1)
    return 100 // number, os.getpid()


def divide_in_parallel(numbers):
    return list(parallel_map(_divide_slowly, numbers))


def run_steps(step_count):
    """Each step lasts until the parent's `step` service returns."""
    return [
        run_step(lambda index=index: call_service("step", index)) for index in range(step_count)
    ]
