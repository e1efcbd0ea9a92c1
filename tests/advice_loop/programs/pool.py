"""Keeps a worker busy on each of the job's cores."""

import os
from multiprocessing import Pool


def work(seed):
    return sum(number * number % (seed + 7) for number in list(range(3_000_000)))


with Pool(int(os.environ["SLURM_CPUS_PER_TASK"])) as pool:
    print(sum(pool.map(work, range(30), chunksize=1)))
