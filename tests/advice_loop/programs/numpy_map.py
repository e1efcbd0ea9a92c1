"""Looks up random places in a mapped file of 800 MB."""

import numpy

table = numpy.load("array.npy", mmap_mode="r")
random = numpy.random.default_rng(2)
total = int(table.sum())
for _ in range(90):
    total += int(table[random.integers(0, len(table), 1_000_000)].sum())
print(total)
