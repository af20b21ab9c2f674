"""Markdown output."""

import os
import platform
from importlib import metadata
from pathlib import Path

LIBRARIES = [
    "bayesdsl",
    "jax",
    "numpy",
    "scipy",
    "arviz-stats",
    "stanli",
    "numpyro",
    "pymc",
    "pytensor",
    "nutpie",
    "numba",
    "bambi",
]


def paragraph(text):
    print(text, end="\n\n", flush=True)


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    paragraph("\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines))


def target(what, measured, wanted, met):
    return [what, measured, wanted, "yes" if met else "**no**"]


def at_least(what, measured, bound):
    return target(what, measured, f"at least {bound:,}", measured >= bound)


def at_most(what, measured, bound):
    return target(what, measured, f"at most {bound:,}", measured <= bound)


def targets(rows):
    table(["Target", "Measured", "Wanted", "Met"], rows)


def cores():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def processor():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def version(library):
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "(not installed as a package)"


def machine():
    gigabytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    paragraph(
        f"{processor()}, {cores()} cores, {gigabytes:.0f} GB, {platform.system()} {platform.machine()}; "
        f"load average {os.getloadavg()[0]:.2f} at the start."
    )
    paragraph(", ".join([f"Python {platform.python_version()}", *(f"{x} {version(x)}" for x in LIBRARIES)]) + ".")


def late_imports(modules_by_task):
    """An import inside the timed part counts against its contender, so the reader must know of it."""
    late = [f"{task}: {', '.join(sorted(modules))}" for task, modules in modules_by_task.items() if modules]
    paragraph(f"Modules imported inside timed parts: {'; '.join(late) or 'none'}.")
