"""One measurement: takes a request as JSON, and prints the result as a last line of JSON."""

import contextlib
import importlib
import json
import resource
import sys
import time
from pathlib import Path


class Trial:
    """What a task is given: where the data are, a seed, and a stopwatch."""

    def __init__(self, shared, seed):
        self.shared, self.seed, self.record = shared, seed, {}

    @contextlib.contextmanager
    def timed(self):
        loaded, wall, cpu = set(sys.modules), time.perf_counter(), time.process_time()
        yield
        seconds = time.perf_counter() - wall
        self.record = {
            "seconds": seconds,
            "busy_cores": (time.process_time() - cpu) / seconds,
            "finished": time.time(),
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


def main(task, shared, seed, preimport, options):
    contender, function = task.split(".")
    module = importlib.import_module(f"with_{contender}")
    if preimport:
        for name in module.lazy_imports(function):
            # The lists name internals. If a library renames one, the report of late imports shows the new name.
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(name)
    trial = Trial(Path(shared), seed)
    result = getattr(module, function)(trial, **options) or {}
    print(json.dumps(trial.record | result))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
