"""Runs each measurement in fresh processes, one at a time, and takes medians."""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

WORKER = Path(__file__).with_name("worker.py")


class Runner:
    """A task is a function of a `with_*.py` module, named as in "bayesdsl.quap"."""

    def __init__(self, shared, repeats, patience, only, limit):
        self.shared, self.repeats, self.patience, self.only = shared, repeats, patience, only
        self.limit = limit
        self.late_imports = defaultdict(set)

    def once(self, task, seed=1, preimport=True, **options):
        request = {"task": task, "shared": str(self.shared), "seed": seed, "preimport": preimport, "options": options}
        launched = time.time()
        command = [sys.executable, WORKER, json.dumps(request)]
        process = subprocess.run(command, capture_output=True, text=True, timeout=self.limit)
        if process.returncode:
            sys.exit(f"{task} {options} failed with status {process.returncode}:\n{process.stderr}")
        result = json.loads(process.stdout.splitlines()[-1])
        result["process_seconds"] = result.pop("finished") - launched
        if preimport:
            self.late_imports[task].update(result["late_imports"])
        progress = f"{result['seconds']:.3f} s timed, {time.time() - launched:.1f} s in all"
        print(task, *(x for x in options.values() if not isinstance(x, list)), progress, file=sys.stderr)
        return result

    def median(self, task, **options):
        """The median of each number over the repeats, which differ in seed. Anything else is from the first."""
        results, began = [], time.perf_counter()
        while not results or (len(results) < self.repeats and time.perf_counter() - began < self.patience):
            results.append(self.once(task, seed=len(results) + 1, **options))
        numbers = [name for name, value in results[0].items() if isinstance(value, int | float)]
        return results[0] | {name: statistics.median(result[name] for result in results) for name in numbers}

    def whole_process(self, task, **options):
        """Seconds with nothing imported in advance, since bayesdsl loads only what the model turns out to need."""
        return self.once(task, preimport=False, **options)["process_seconds"]
