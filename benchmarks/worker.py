"""One measurement: takes a request as JSON, and prints the result as a last line of JSON. Draws go to a file."""

import contextlib
import gc
import importlib
import json
import os
import resource
import sys
import threading
import time
from pathlib import Path

import numpy as np
import problems
import structured


class Trial:
    """What a task is given: its data, a seed, and a stopwatch that ends the process after `limit` seconds."""

    def __init__(self, shared, seed, data_seed, limit):
        self.shared, self.seed, self.data_seed, self.limit, self.record = Path(shared), seed, data_seed, limit, {}

    def problem(self, name, **options):
        """The model's text and its data."""
        homes = (problems, *structured.HOMES)
        make = structured.MAKERS.get(name) or next(getattr(home, name) for home in homes if hasattr(home, name))
        return make(self.shared, np.random.default_rng(self.data_seed), **options)

    def _stop(self):
        print(json.dumps({"stopped": True, "seconds": self.limit}), flush=True)
        os._exit(0)

    @contextlib.contextmanager
    def timed(self):
        # The imports leave a full collection due, which takes as long as several small fits.
        gc.collect()
        alarm = threading.Timer(self.limit, self._stop)
        alarm.start()
        loaded, wall, cpu = set(sys.modules), time.perf_counter(), time.process_time()
        try:
            yield
        finally:
            alarm.cancel()
        self.record = {
            "seconds": time.perf_counter() - wall,
            "cpu_seconds": time.process_time() - cpu,
            "peak_megabytes": peak_megabytes(),
            "late_imports": imported_since(loaded),
        }


def peak_megabytes():
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def imported_since(loaded):
    """The outermost new modules. Code that PyTensor generates and caches counts as compilation, not as an import."""
    files = {name: getattr(sys.modules[name], "__file__", None) for name in set(sys.modules) - loaded}
    new = {name for name, file in files.items() if file and "compiledir" not in file}
    return sorted(name for name in new if name.rpartition(".")[0] not in new)


def main(task, settings, options, draws_file):
    contender, function = task.split(".")
    module = importlib.import_module(f"with_{contender}")
    for name in module.lazy_imports(function):
        # The lists name internals. If a library renames one, the report of late imports shows the new name.
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module(name)
    trial = Trial(**settings)
    result = getattr(module, function)(trial, **options) or {}
    if "draws" in result:
        np.savez(draws_file, **result.pop("draws"))
    print(json.dumps(trial.record | result), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
