"""Makes the seeded input that its argument names."""

import sqlite3
import sys

import lmdb
import numpy

random = numpy.random.default_rng(1)


def array():
    numpy.save("array.npy", random.integers(0, 1000, 100_000_000))


def words():
    with open("words.txt", "w") as out:
        for _ in range(8):
            out.writelines(f"{a} {b:x}\n" for a, b in random.integers(0, 2**48, (1_000_000, 2)).tolist())


def table():
    with lmdb.open("table.lmdb", map_size=2**31, subdir=False) as store, store.begin(write=True) as change:
        for key in range(400_000):
            change.put(b"%08d" % key, random.bytes(1800), append=True)


def rows():
    with sqlite3.connect("rows.db") as base:
        base.execute("create table t (a, b)")
        base.executemany("insert into t values (?, ?)", ((a, random.bytes(400)) for a in range(1_500_000)))


def reads():
    genome = bytes(numpy.frombuffer(b"ACGT", "u1")[random.integers(0, 4, 4_000_000)]).decode()
    with open("genome.fa", "w") as out:
        out.write(f">made-up\n{genome}\n")
    with open("reads.fq", "w") as out:
        for number, start in enumerate(random.integers(0, len(genome) - 150, 200_000)):
            out.write(f"@{number}\n{genome[start : start + 150]}\n+\n{'I' * 150}\n")


{"array": array, "words": words, "lmdb": table, "sqlite": rows, "reads": reads}[sys.argv[1]]()
