"""Unusual machines: no home folder, no symbolic links, and pools that start from a fork server."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import bayesdsl as bd

ROOT = Path(__file__).parents[1]
PARSE = "import bayesdsl as bd; print(len(bd.Model('y ~ dnorm(m, 1); m ~ dnorm(0, 1)').statements), bd.__file__)"


def run(folder, *arguments, without=(), **variables):
    environment = {name: value for name, value in os.environ.items() if name not in without}
    environment |= {"PYTHONPATH": str(Path(bd.__file__).parents[1])} | variables
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(sys.platform == "win32", reason="removes the user from the password database")
@pytest.mark.parametrize("home", [{}, {"HOME": "/dev/null"}])
def test_a_user_with_no_home_folder(tmp_path, home):
    unknown_user = "import pwd; pwd.getpwuid = {}.__getitem__; "
    assert run(tmp_path, "-c", unknown_user + PARSE, without=("HOME", "XDG_CACHE_HOME"), **home)[0] == "2"
    assert not list(tmp_path.iterdir())


def test_a_clone_without_symbolic_links_is_imported_from_its_root(tmp_path):
    def links_and_caches(folder, names):
        return [name for name in names if name == "__pycache__" or Path(folder, name).is_symlink()]

    for name in ("bayesdsl", "grammar"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=links_and_caches)
    statements, file = run(tmp_path, "-c", PARSE)
    assert statements == "2" and Path(file).is_relative_to(tmp_path.resolve())


@pytest.mark.skipif("forkserver" not in multiprocessing.get_all_start_methods(), reason="needs a fork server")
def test_kfold_on_a_fork_server_in_which_jax_has_started(tmp_path):
    script = """
        import multiprocessing, signal
        from concurrent.futures import ProcessPoolExecutor
        import jax, numpy as np, bayesdsl as bd

        jax.jit(jax.numpy.exp)(np.ones(3)).block_until_ready()
        fit = bd.quap("y ~ dnorm(m, 1); m ~ dnorm(0, 1)", {"y": np.arange(8.0)})

        def through_jax():
            return float(jax.jit(jax.numpy.sum)(np.ones(100_000)))

        if __name__ == "__main__":
            from analysis import through_jax
            from bayesdsl.workflow.workers import run_all

            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["analysis"])  # As Python 3.14 does by itself.
            # The alarm ends a worker that hangs.
            with ProcessPoolExecutor(1, context, signal.alarm, [90]) as pool:
                print(np.allclose(bd.kfold(fit, 2, pool, seed=1), bd.kfold(fit, 2, seed=1), rtol=1e-9))
                print(*run_all(through_jax, [()], pool))
    """
    (tmp_path / "analysis.py").write_text(textwrap.dedent(script))
    assert run(tmp_path, "analysis.py") == ["True", "100000.0"]
