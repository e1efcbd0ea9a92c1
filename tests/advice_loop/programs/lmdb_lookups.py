"""Looks up random keys in a database of 800 MB."""

import random
import zlib

import lmdb

random.seed(3)
with lmdb.open("table.lmdb", subdir=False, readonly=True) as store, store.begin() as view:
    checksum = sum(len(value) for _, value in view.cursor())
    for _ in range(1_500_000):
        checksum = zlib.crc32(view.get(b"%08d" % random.randrange(400_000)), checksum)
print(checksum)
