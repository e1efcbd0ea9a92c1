"""Shares 300 MiB with three workers, which each take 100 MiB more: 600 MiB and the interpreter, in all."""

import multiprocessing
import sys

MIB = 1 << 20


def work(seed):
    own = bytes([seed]) * (100 * MIB)
    return own[-1] + sum(number % 7 for number in range(60_000_000))


if __name__ == "__main__":
    shared = b"x" * (300 * MIB)
    with multiprocessing.get_context(sys.argv[1]).Pool(3) as pool:
        print(sum(pool.map(work, [1, 2, 3], chunksize=1)), len(shared))
