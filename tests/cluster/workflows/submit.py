"""usage: submit.py SCALE FUNCTION=FILE...

Submits each function with the same oversized parameters, and then with those that its FILE sets. Prints the jobs' ids.
"""

import subprocess
import sys
from pathlib import Path

import submitit


def train(mib):
    subprocess.run(f"gpu-load 80 3 & workload hold={mib} sleep=3; wait", shell=True, check=True)
    return mib


def score(mib):
    subprocess.run(["workload", f"hold={mib}", "sleep=3"], check=True)
    return mib


scale = float(sys.argv[1])
jobs = []
for name, path in (word.split("=") for word in sys.argv[2:]):
    executor = submitit.AutoExecutor(folder="my logs/%j")
    executor.update_parameters(mem_gb=8, cpus_per_task=4, timeout_min=120)
    if name == "train":
        executor.update_parameters(gpus_per_node=2)
    exec(Path(path).read_text())
    if name == "train":
        jobs.append(executor.submit(train, round(900 * scale)))
    else:
        jobs.extend(executor.map_array(score, [round(50 * scale), round(200 * scale)]))
print(*(job.job_id for job in jobs))
assert all(job.result() > 0 for job in jobs)
