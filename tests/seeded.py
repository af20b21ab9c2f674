"""Runs a property on many generated cases, and fails if too few of them could be tried."""

import contextlib
import functools
import inspect
import random

import bayesdsl as bd


class Refused(Exception):
    pass


@contextlib.contextmanager
def unless_refused():
    try:
        yield
    except bd.BayesError as error:
        raise Refused(error.message) from error


def for_random(examples, refused=0.05):
    """Runs a test with `rng` at each seed below `examples`. No more than the share `refused` may be refused."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            refusals = []
            for seed in range(examples):
                try:
                    test(rng=random.Random(seed), **arguments)
                except Refused as refusal:
                    refusals.append(f"seed {seed}: {refusal}")
                except Exception as error:
                    error.add_note(f"with seed {seed}")
                    raise
            assert len(refusals) <= refused * examples, "\n".join([f"{len(refusals)} were refused", *refusals])

        others = [x for x in inspect.signature(test).parameters.values() if x.name != "rng"]
        run.__signature__ = inspect.Signature(others)
        return run

    return decorate


def first_that(suits, generate, rng):
    while not suits(case := generate(rng)):
        pass
    return case
