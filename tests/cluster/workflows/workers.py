"""usage: workers.py PROCESSES MIB SECONDS FILE

Opens a cluster of one job, whose oversized arguments are replaced by those in FILE. One of its processes then holds
that much for that long. Prints the share of its limit that the process reached.
"""

import hashlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from dask_jobqueue import SLURMCluster
from distributed import Client, get_worker


def work(mib, seconds):
    held = b"x" * (mib << 20)
    end = time.time() + seconds

    def compute():
        while time.time() < end:
            hashlib.sha256(memoryview(held)[: 16 << 20])

    # On a busy machine one thread may get too little of a core to count as working.
    with ThreadPoolExecutor() as pool:
        pool.submit(compute)
        compute()
    return psutil.Process().memory_info().rss / get_worker().memory_manager.memory_limit


processes, mib, seconds = map(int, sys.argv[1:4])
arguments = {"cores": 8, "processes": processes, "memory": "16GB", "walltime": "02:00:00"}
arguments |= eval(f"dict({Path(sys.argv[4]).read_text()})")
scheduler = {"host": "127.0.0.1", "dashboard_address": None}
with SLURMCluster(**arguments, scheduler_options=scheduler) as cluster, Client(cluster) as client:
    opened = time.time()
    cluster.scale(jobs=1)
    client.wait_for_workers(processes, timeout=200)
    # However slow the start was, most of the job is steady work.
    print(client.submit(work, mib, max(seconds, 2 * (time.time() - opened)) if seconds else 0).result(timeout=500))
