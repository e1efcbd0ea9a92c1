"""Keeps hundreds of processes or thousands of threads alive. Their page tables and stacks are kernel memory."""

import multiprocessing
import sys
import threading
import time

if sys.argv[1] == "processes":
    shared = b"x" * (500 << 20)
    done = multiprocessing.Event()
    workers = [multiprocessing.Process(target=done.wait) for _ in range(384)]
else:
    done = threading.Event()
    workers = [threading.Thread(target=done.wait) for _ in range(8000)]
for worker in workers:
    worker.start()
time.sleep(3)
done.set()
for worker in workers:
    worker.join()
print(sum(getattr(worker, "exitcode", 0) == 0 for worker in workers))
