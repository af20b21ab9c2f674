"""Runs each measurement in fresh processes, one at a time, and takes medians."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from effective_draws import efficiency

WORKER = Path(__file__).with_name("worker.py")
BRIEF, BRIEF_REPEATS = 0.1, 7


class Runner:
    """A task is a function of a `with_*.py` module, named as in "bayesdsl.quap". `settings` are the command's."""

    def __init__(self, settings):
        self.settings = settings
        self.late_imports = defaultdict(set)

    def once(self, task, seed=1, limit=None, **options):
        """The task's figures. It has only `seconds` and `stopped` if it ran past its limit."""
        trial = {"shared": str(self.settings.shared), "seed": seed, "data_seed": self.settings.data_seed}
        request = {"task": task, "settings": trial | {"limit": limit or self.settings.limit}, "options": options}
        launched = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            request["draws_file"] = str(path := Path(folder) / "draws.npz")
            process = subprocess.run([sys.executable, WORKER, json.dumps(request)], capture_output=True, text=True)
            if process.returncode:
                sys.exit(f"{task} {options} failed with status {process.returncode}:\n{process.stderr}")
            result = json.loads(process.stdout.splitlines()[-1])
            if path.exists():
                with np.load(path) as draws:
                    result |= efficiency(draws, result["seconds"], result.get("claimed_ess", np.inf))
        self.late_imports[task].update(result.get("late_imports", ()))
        outcome = "stopped" if "stopped" in result else f"least ESS {result['ess']:.0f}" if "ess" in result else "done"
        progress = f"{outcome} at {result['seconds']:.3f} s, {time.perf_counter() - launched:.1f} s in all"
        print(task, *(x for x in options.values() if not isinstance(x, list)), progress, file=sys.stderr)
        return result

    def median(self, task, **options):
        """The median of each number over the repeats, which differ in seed. Anything else is from the first."""
        results = [self.once(task, **options)]
        if "stopped" in results[0]:
            return results[0]
        if results[0]["seconds"] < BRIEF:
            # A neighbour on the machine can double so short a time, and can never shorten it.
            results += [self.once(task, seed=seed + 1, **options) for seed in range(1, BRIEF_REPEATS)]
            return min(results, key=lambda result: result["seconds"])
        while len(results) < self.settings.repeats and results[0]["seconds"] < self.settings.patience:
            results.append(self.once(task, seed=len(results) + 1, **options))
        results = [result for result in results if "stopped" not in result]
        numbers = [name for name, value in results[0].items() if isinstance(value, int | float)]
        return results[0] | {name: statistics.median(result[name] for result in results) for name in numbers}
