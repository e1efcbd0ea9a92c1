"""usage: workers.py JOBS PROCESSES MIB SECONDS FILE

Opens a cluster whose oversized arguments are replaced by those in FILE. Just one of its processes then holds that much
for that long. Prints the share of its limit that the process reached.
"""

import sys
import time
from pathlib import Path

import psutil
from dask_jobqueue import SLURMCluster
from distributed import Client, get_worker


def hold(mib, seconds):
    held = b"x" * (mib << 20)
    time.sleep(seconds)
    assert held
    return psutil.Process().memory_info().rss / get_worker().memory_manager.memory_limit


jobs, processes, mib, seconds = map(int, sys.argv[1:5])
arguments = {"cores": 4, "processes": processes, "memory": "16GB", "walltime": "02:00:00"}
arguments |= eval(f"dict({Path(sys.argv[5]).read_text()})")
scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with SLURMCluster(**arguments, scheduler_options=scheduler) as cluster, Client(cluster) as client:
    opened = time.time()
    cluster.scale(jobs=jobs)
    client.wait_for_workers(jobs * processes, timeout=200)
    if seconds:
        # However slow the start was, the memory is steady for more than half of the job.
        seconds += time.time() - opened
    print(client.submit(hold, mib, seconds).result(timeout=500))
