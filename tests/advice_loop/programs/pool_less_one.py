"""Leaves one core for itself, and so fails if it is given only one."""

import os
from multiprocessing import Pool


def work(length):
    return sum(number * number % 7 for number in range(length))


cores = int(os.environ.get("SLURM_CPUS_PER_TASK", "1"))
with Pool(cores - 1) as pool:
    print(pool.apply(work, [80_000_000]))
