"""Plays a person at a notebook, who runs one cell in a real kernel and then leaves it for some seconds."""

import sys
import time

from jupyter_client.manager import start_new_kernel

CELL = "table = b'x' * (300 << 20); print(sum(number % 7 for number in range(20_000_000)))"

manager, client = start_new_kernel()
client.execute_interactive(CELL, timeout=120)
time.sleep(float(sys.argv[1]))
manager.shutdown_kernel()
