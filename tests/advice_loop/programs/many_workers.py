"""Starts hundreds of processes or thousands of threads, whose page tables and stacks are kernel memory."""

import multiprocessing
import sys
import threading
import time

if sys.argv[1] == "processes":
    shared = b"x" * (500 << 20)
    workers = [multiprocessing.Process(target=time.sleep, args=[6]) for _ in range(384)]
else:
    workers = [threading.Thread(target=time.sleep, args=[6]) for _ in range(8000)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(sum(getattr(worker, "exitcode", 0) == 0 for worker in workers))
