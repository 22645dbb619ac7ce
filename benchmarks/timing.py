"""Measures time and peak memory on Linux.

Calls that are compared are interleaved, so that load on the machine slows them all equally.
"""

import ctypes
import multiprocessing
import os
import re
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROUND_COUNT = 7
SECONDS_PER_ROUND = 0.08
"""How long each function is called repeatedly in each round."""
THREAD_IDLE_SECONDS = 0.03
"""A library's threads spin for a while after its last call, which would slow the next library."""
MAX_PEER_SLOWDOWN = 3
"""A peer that takes this multiple of the fastest peer's time is dropped after one round."""

COMPARISON_COLUMNS = (
    "Ours, ms",
    "Peer, ms",
    "Fastest peer",
    "Speed-up (quartiles)",
    "MiB, ours / peer",
)


class ResourceUsage(NamedTuple):
    """Wall-clock time and peak resident memory."""

    seconds: float
    mebibytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure_process(*command):
    """Runs a command. Its reported peak memory is never below that of this process."""
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_maxrss / 1024)  # from KiB


def call_in_fork(function, *arguments):
    """Calls `function` in a forked process, so that no row inherits another's memory or caches."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def read_resident_memory(field="VmHWM"):
    """This process's resident memory in MiB: its peak, or with `VmRSS` its current value."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def measure_memory_growth(function, call_count=1):
    """The MiB by which calls of `function` raise the resident memory at their peak."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_memory = read_resident_memory("VmRSS")
    for _ in range(call_count):
        function()
    return read_resident_memory() - initial_memory


def time_interleaved(functions, round_count=ROUND_COUNT):
    """Times a dict of functions. Returns, by key, the median milliseconds of each round."""
    milliseconds = {name: [] for name in functions}
    for _ in range(round_count):
        for name, function in functions.items():
            time.sleep(THREAD_IDLE_SECONDS)
            durations = []
            while sum(durations) < SECONDS_PER_ROUND:
                start_time = time.perf_counter()
                function()
                durations.append(time.perf_counter() - start_time)
            milliseconds[name].append(1e3 * statistics.median(durations))
    return milliseconds


def compare_with_peers(functions, peers, verify=None, warm_up_count=2, round_count=ROUND_COUNT):
    """Prints a row of `COMPARISON_COLUMNS` for each function, against the fastest peer.

    A function's memory is measured over its first calls, so it includes tracing and compilation. A
    peer's is measured after its warm-up.

    Args:
        functions: This package's functions, by row label.
        peers: Other libraries' functions, by name.
        verify: Receives the first function's result and each peer's, and raises if they differ.
        warm_up_count: The number of calls of each function before it is timed.
        round_count: The number of timed rounds.

    Returns:
        Each function's median speed-up.
    """
    memory = {
        label: measure_memory_growth(function, warm_up_count)
        for label, function in functions.items()
    }
    for peer in peers.values():
        peer_result = peer()
        if verify:
            verify(next(iter(functions.values()))(), peer_result)
    peers = _drop_slow_peers(peers)

    milliseconds = time_interleaved(functions | peers, round_count)
    medians = {name: statistics.median(values) for name, values in milliseconds.items()}
    fastest_peer = min(peers, key=medians.__getitem__)
    peer_memory = measure_memory_growth(peers[fastest_peer])
    speed_ups = []
    for label in functions:
        rounds = zip(milliseconds[fastest_peer], milliseconds[label], strict=True)
        ratios = [peer_time / function_time for peer_time, function_time in rounds]
        lower, median, upper = statistics.quantiles(ratios, method="inclusive")
        print_row(
            label,
            f"{medians[label]:.2f}",
            f"{medians[fastest_peer]:.2f}",
            fastest_peer,
            f"{median:.2f} ({lower:.2f} to {upper:.2f})",
            f"{memory[label]:.0f} / {peer_memory:.0f}",
        )
        speed_ups.append(median)
    return speed_ups


def _drop_slow_peers(peers):
    milliseconds = {name: values[0] for name, values in time_interleaved(peers, 1).items()}
    limit = MAX_PEER_SLOWDOWN * min(milliseconds.values())
    return {name: peer for name, peer in peers.items() if milliseconds[name] < limit}


def print_header(*columns):
    """Starts a Markdown table."""
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def print_row(*cells):
    """Prints one row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
