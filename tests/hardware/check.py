"""Holds the product against a GPU. `ci/hardware` runs this, and says how to call it.

Each check prints what it measured, so that the simulated GPUs and the thresholds can be corrected from the output.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import AS_IN_A_JOB, HERE, MEMORY_TOLERANCE_MIB, Bench, Run, Skipped

BUILT = ["target/ci/stage-22.05/usr/local/bin/rightsize", "target/release/rightsize"]
# No check begins after this many seconds, so that the last one ends within eight minutes.
LAST_START = 420
LOAD_TOLERANCE = 0.05
NO_ATTACH = 2
JAX_PROGRAM = """
import jax, time
matrix, end = jax.numpy.ones((4096, 4096)), time.monotonic() + 8
while time.monotonic() < end:
    (matrix @ matrix).block_until_ready()
"""

Check = Callable[[Bench], None]


def describe(run: Run) -> None:
    keys = ["utilization", "memory_activity", "sm_activity", "tensor_activity", "power_w", "peak_celsius"]
    print(", ".join(f"{key} {run.gpu.get(key)}" for key in keys), f"memory {peak_mib(run)} MiB", run.facts)
    for rule, message in run.findings.items():
        print(f"[{rule}] {message}")


def peak_mib(run: Run) -> int:
    return int(run.gpu.get("memory_peak_bytes") or 0) >> 20


def compare_under_load(bench: Bench) -> None:
    """This also times every call, and dumps the driver's own records of a known duty cycle."""
    with bench.started(bench.command("duty-50", 50)):
        time.sleep(1 if bench.is_simulated else 10)
        report = bench.output([bench.rightsize, "doctor", "--compare"])
        print(report, bench.output([sys.executable, str(HERE / "driver.py"), "dump"]), sep="")
    assert report.endswith("The figures agree.\n"), "the figures differ from nvidia-smi's"


def compare_when_idle(bench: Bench) -> None:
    if bench.is_simulated:
        raise Skipped("the simulated calls take as long idle as under load")
    report = bench.output([bench.rightsize, "doctor", "--compare"])
    print(report, end="")
    assert "The figures agree" in report, "the figures differ from nvidia-smi's"


def open_files(bench: Bench) -> None:
    for flags in (0, NO_ATTACH):
        report = bench.output([sys.executable, str(HERE / "driver.py"), "open-files", str(flags)])
        print(report, end="")
        assert flags or "status 0 " in report, "NVML did not start"


def duty_cycle(workload: str, is_shared: bool, bench: Bench) -> None:
    query = ["nvidia-smi", "--query-gpu=index,memory.used", "--format=csv,noheader,nounits", "-lms", "500"]
    with bench.started(query) as tool:
        run = bench.run(workload, is_shared=is_shared)
        tool.terminate()
        rows = [line.split(", ") for line in tool.communicate(timeout=10)[0].splitlines()]
    tools_mib = max(int(row[1]) for row in rows if len(row) == 2 and row[0] == "0")
    truth = run.facts["busy_s"] / run.seconds
    describe(run)
    print(f"by its own clock it was {truth:.3f} busy, and nvidia-smi saw {tools_mib} MiB")
    assert run.gpu["utilization"] is not None and abs(run.gpu["utilization"] - truth) <= LOAD_TOLERANCE, "the load"
    assert run.facts["held_mib"] <= peak_mib(run) <= tools_mib + MEMORY_TOLERANCE_MIB, "the memory"
    assert is_shared or peak_mib(run) >= tools_mib - MEMORY_TOLERANCE_MIB, "the memory"


def finding(workload: str, expected: str | None, words: str, bench: Bench) -> None:
    run = bench.run(workload)
    describe(run)
    # PyTorch takes some seconds to load, which in so short a run is an idle phase.
    found = set(run.findings) - {"gpu-idle-phase"}
    assert found == ({expected} if expected else set()), f"expected {expected}, found {sorted(found)}"
    assert expected is None or words in run.findings[expected], f"the finding lacks {words!r}"


def effect_on_a_job(bench: Bench) -> None:
    facts = {}
    for interval in ("off", "1", "100ms"):
        facts[interval] = bench.measure(bench.command("latencies", 10), interval).facts
        print(f"--gpu-sample={interval}: {facts[interval]}")
    assert facts["1"]["launches_per_s"] >= facts["off"]["launches_per_s"] * 0.9, "sampling slows the launches"


def beside_a_profiler(bench: Bench) -> None:
    run = bench.measure(bench.command("profiled", 6))
    describe(run)
    assert run.facts["profiled_events"] > 0 and run.gpu["utilization"] > 0, "one of the two saw no work"


def beside_nsight(bench: Bench) -> None:
    if not shutil.which("ncu"):
        raise Skipped("ncu is not installed")
    # Left to itself, ncu would lock the GPU's clocks.
    command = ["ncu", "--clock-control", "none", "--launch-count", "2", *bench.command("fp64", 2)]
    if "Duration" not in bench.output(command):
        raise Skipped("ncu cannot profile here even without sampling")
    job = [bench.rightsize, "run", "--json", "/dev/null", "--", *command]
    assert "Duration" in bench.output(job, AS_IN_A_JOB), "ncu fails while the GPU is sampled"


def jax_is_named(bench: Bench) -> None:
    if bench.is_simulated or not importlib.util.find_spec("jax"):
        raise Skipped("it needs JAX on a real GPU")
    run = bench.measure([sys.executable, "-c", JAX_PROGRAM])
    describe(run)
    assert "JAX" in run.findings.get("gpu-preallocated", ""), "JAX's share was not recognised"


CHECKS: list[tuple[str, Check]] = [
    ("the figures and each call's time, under load", compare_under_load),
    ("NVML's open files", open_files),
    ("a duty cycle of 10%", partial(duty_cycle, "duty-10", False)),
    ("a duty cycle of 100%", partial(duty_cycle, "duty-100", False)),
    ("a duty cycle of 50% on a shared GPU", partial(duty_cycle, "duty-50", True)),
    ("a bare context", partial(finding, "context", "unused-gpu", "did no work")),
    ("work and then a spin", partial(finding, "late-hang", "gpu-spinning", "likely hung")),
    ("a spin that completes", partial(finding, "spin", "smaller-gpu", "fill little")),
    ("small kernels", partial(finding, "small-kernels", "smaller-gpu", "fill little")),
    ("a copy", partial(finding, "copy", None, "")),
    ("an FP64 product", partial(finding, "fp64", None, "")),
    ("a BF16 product in 91% of the memory", partial(finding, "nearly-full", None, "")),
    ("the effect of sampling on a job", effect_on_a_job),
    ("an illegal address", partial(finding, "illegal-address", "gpu-unhealthy", "a bug in the program")),
    ("torch.profiler", beside_a_profiler),
    ("the figures and each call's time, idle", compare_when_idle),
    ("JAX's share of the memory", jax_is_named),
    ("Nsight Compute", beside_nsight),
]


def outcome(check: Check, bench: Bench, began: float) -> tuple[str, str]:
    if time.monotonic() - began > LAST_START:
        return "skipped", "there was no time left"
    try:
        bench.wait_until_free()
        check(bench)
    except Skipped as reason:
        return "skipped", str(reason)
    except (AssertionError, KeyError, OSError, TypeError, ValueError, subprocess.TimeoutExpired) as failure:
        return "failed", repr(failure)
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/hardware")
    parser.add_argument("--rightsize", type=Path)
    parser.add_argument("--simulated", type=Path)
    options = parser.parse_args()
    candidates = [options.rightsize] if options.rightsize else [HERE.parent.parent / path for path in BUILT]
    rightsize = next((path for path in candidates if path.is_file()), None)
    if rightsize is None:
        parser.error("rightsize has not been built; name the program with --rightsize")
    if not shutil.which("nvidia-smi"):
        parser.error("nvidia-smi is not on the path")
    if not options.simulated and not importlib.util.find_spec("torch"):
        parser.error(f"{sys.executable} has no PyTorch")

    began, results = time.monotonic(), []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(rightsize.resolve(), Path(folder), options.simulated)
        for title, check in CHECKS:
            print(f"\n== {title}", flush=True)
            result, reason = outcome(check, bench, began)
            results.append(result)
            print(f"{result} {reason}", flush=True)
    counts = ", ".join(f"{results.count(result)} {result}" for result in ("passed", "failed", "skipped"))
    print(f"\n{counts} on {'simulated' if options.simulated else 'real'} GPUs, in {time.monotonic() - began:.0f} s")
    return int("failed" in results)


if __name__ == "__main__":
    sys.exit(main())
