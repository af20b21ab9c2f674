"""Compares this tree with another checkout on the same models: python tests/compare_releases.py OTHER_TREE

The models come from the fuzzer, from the generator of the laws and, with `--corpus DIR`, from the reference corpus.
The other tree chooses a random point for each. Both trees then say whether they accept the model, what its parameters
are called, and what the log density and its gradient are at that point. The differences are printed by kind.

`--cache FILE` keeps the models and the other tree's answers, so that a later run asks only this tree. The file is a
pickle: use only one that you made. `--show NAME` prints one model's data and both answers in full.
"""

import argparse
import collections
import hashlib
import json
import os
import pickle
import random
import re
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

THIS_TREE = Path(__file__).resolve().parent.parent
SECONDS_FOR_A_MODEL = 30
MEMORY_BYTES = 12 * 1024**3
TOLERANCE = 1e-6
# These kinds of difference are listed, and leave the exit status at 0.
HARMLESS = ("accepted only here", "crashes only there", "refused in other words")


def fuzzed_model(seed):
    from fuzz import any_case

    case = any_case(random.Random(seed))
    return case.text, case.data, {}


def model_of_laws(seed):
    from laws.variants import variants

    written = random.Random(seed).choice(list(variants(seed)))[1]
    return written.text, written.data, {}


def corpus_models(corpus):
    def read(path):
        return json.loads(path.read_text(encoding="utf-8"))

    for path in sorted(corpus.glob("*/*/model.model")):
        expected = read(path.with_name("expected.json"))
        options = {key: expected[key] for key in ("start", "constraints") if expected.get(key)}
        model = path.read_text(encoding="utf-8"), read(path.with_name("data.json")), options
        yield f"corpus/{path.parent.parent.name}/{path.parent.name}", model
    for case in read(corpus / "mistakes.json"):
        yield f"corpus/mistakes/{case['name']}", (case["model"], case["data"], {})


def gather_models(options, cached):
    """Each model's text, data and options, by name. A cached model is kept, since the generators may have changed."""
    sys.path.insert(0, str(THIS_TREE))
    models = dict(corpus_models(options.corpus)) if options.corpus else {}
    for source, generate, count in (("fuzz", fuzzed_model, options.fuzz), ("laws", model_of_laws, options.laws)):
        for seed in range(count):
            name = f"{source}/{seed}"
            models[name] = cached[name][0] if name in cached else generate(seed)
    return models


def attempt(action):
    """The action's result, or a dict that says how it was refused or how it crashed."""
    import bayesdsl as bd

    try:
        signal.alarm(SECONDS_FOR_A_MODEL)
        return action()
    except bd.BayesError as error:
        return {"refused": error.message}
    except Exception as error:
        return {"crashed": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc(-6)}
    finally:
        signal.alarm(0)


def answer(model, values):
    """What the imported package says of a model, at these values or, if they do not fit it, at a random point."""
    import bayesdsl as bd

    text, data, options = model

    def density():
        compiled = bd.compile_model(text, data, **options)
        own = compiled.constrain(np.random.default_rng(0).normal(0, 0.5, compiled.size))
        own = {name: np.asarray(value) for name, value in own.items()}
        at = values if values and shapes(values) == shapes(own) else own
        return {"values": at, "size": compiled.size} | attempt(lambda: evaluate(compiled, at))

    def evaluate(compiled, at):
        log_density, point = float(compiled.log_density(at)), np.asarray(compiled.unconstrain(at))
        value, gradient = compiled.value_and_grad(point)
        return {"log density": log_density, "point": point, "value": float(value), "gradient": np.asarray(gradient)}

    def element_names():
        return sorted(bd.extract_prior(text, data, 2, seed=1, constraints=options.get("constraints")).to_frame())

    found = attempt(density)
    if "values" in found:
        found["elements"] = attempt(element_names)
    return found


def shapes(values):
    return {name: value.shape for name, value in values.items()}


def time_out(*_):
    raise TimeoutError(f"no answer in {SECONDS_FOR_A_MODEL} s")


def answer_file(tree, path):
    """Replaces the questions in a file with their answers. It runs in a process that has `tree` on its path."""
    import resource

    import bayesdsl as bd

    if not Path(bd.__file__).resolve().is_relative_to(tree):
        sys.exit(f"bayesdsl was imported from {bd.__file__}, and not from {tree}")
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    signal.signal(signal.SIGALRM, time_out)
    questions = pickle.loads(path.read_bytes())
    path.write_bytes(pickle.dumps({name: answer(*question) for name, question in questions.items()}))


def ask(tree, questions):
    """A tree's answers, by name, to questions that are each a model and its values."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "questions")
        path.write_bytes(pickle.dumps(questions))
        command = [sys.executable, __file__, str(tree), "--answer", str(path)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tree)}, check=True)
        return pickle.loads(path.read_bytes())


def close(first, second):
    return np.allclose(first, second, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)


def gist(message):
    """The start of a message, without its names and numbers."""
    return " ".join(re.sub(r"'[^']*'|[\d.]+", "_", message).split()[:12])


def difference_in_verdict(there, here):
    """How two answers differ, of which one at least is a refusal or a crash."""
    said = [one.get("refused") or one.get("crashed") or "accepted" for one in (there, here)]
    if said[0] == said[1] and "crashed" not in here:
        return None
    if "crashed" in here:
        return f"{'crashes in both' if 'crashed' in there else 'crashes only here'}: {gist(said[1])}", *said
    if "crashed" in there:
        return f"crashes only there: {gist(said[0])}", *said
    if "refused" not in here:
        return f"accepted only here: {gist(said[0])}", *said
    if "refused" not in there:
        return f"refused only here: {gist(said[1])}", *said
    return f"refused in other words: {gist(said[0])}", *said


def difference(there, here):
    """The first way in which two answers differ: its kind, what was said there and what was said here. Or None."""
    if "values" in there and "values" in here and shapes(there["values"]) != shapes(here["values"]):
        return "parameters", shapes(there["values"]), shapes(here["values"])
    if "log density" not in there or "log density" not in here:
        return difference_in_verdict(there, here)
    if not close(there["log density"], here["log density"]):
        return "log density", there["log density"], here["log density"]
    # The coordinates of a random point all differ, so sorting matches them wherever each tree has put them.
    first, second = np.argsort(there["point"]), np.argsort(here["point"])
    if there["size"] != here["size"] or not close(there["point"][first], here["point"][second]):
        return "unconstrained coordinates", there["point"], here["point"]
    if not close(there["value"], here["value"]):
        return "log density with the Jacobian", there["value"], here["value"]
    if np.isfinite(there["value"]) and not close(there["gradient"][first], here["gradient"][second]):
        return "gradient", there["gradient"][first], here["gradient"][second]
    names = there["elements"], here["elements"]
    if all(isinstance(one, list) for one in names):
        only = [sorted(set(one) - set(other)) for one, other in (names, names[::-1])]
        return ("names of elements", *only) if any(only) else None
    found = difference_in_verdict(*(one if isinstance(one, dict) else {} for one in names))
    return found and (f"{found[0]} (in extract_prior)", *found[1:])


def report(models, theirs, ours):
    """Prints each kind of difference with its shortest model, and returns whether all are harmless."""
    kinds = collections.defaultdict(dict)
    for name in models:
        if found := difference(theirs[name], ours[name]):
            kinds[found[0]][name] = found[1:]
    for kind, cases in sorted(kinds.items()):
        names = sorted(cases, key=lambda name: len(models[name][0]))
        there, here = (str(said)[:400] for said in cases[names[0]])
        print(f"\n== {len(cases)} {kind}\n{' '.join(names[:8])}\nthere: {there}\nhere:  {here}\n{models[names[0]][0]}")
    totals = collections.Counter(kind.split(":")[0] for kind, cases in kinds.items() for _ in cases)
    both = sum("log density" in theirs[name] and "log density" in ours[name] for name in models)
    print(f"\n{len(models):,} models; {both:,} have a log density in both trees; {totals.total():,} differ")
    for kind, count in totals.most_common():
        print(f"{count:6} {kind}")
    return all(kind in HARMLESS for kind in totals)


def fingerprint(tree):
    """A digest of a tree's source, so that a cache is not used for another."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(tree.glob("bayesdsl/**/*.py")))).hexdigest()


def read_cache(path, tree):
    """Each cached model with the tree's answer, by name."""
    if not path or not path.exists():
        return {}
    made_for, cached = pickle.loads(path.read_bytes())
    if made_for != fingerprint(tree):
        sys.exit(f"{path} holds the answers of another tree; remove it, or name another file")
    return cached


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve(), metavar="OTHER_TREE")
    parser.add_argument("--fuzz", type=int, default=3000, help="how many of the fuzzer's models")
    parser.add_argument("--laws", type=int, default=1000, help="how many models of the laws' generator")
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--show", nargs="+", metavar="NAME")
    parser.add_argument("--answer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.answer:
        return answer_file(options.tree, options.answer)
    cached = read_cache(options.cache, options.tree)
    models = gather_models(options, cached)
    if unknown := set(options.show or ()) - set(models):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    models = {name: models[name] for name in options.show or models}
    if new := {name: (model, None) for name, model in models.items() if name not in cached}:
        cached |= {name: (models[name], found) for name, found in ask(options.tree, new).items()}
        if options.cache:
            options.cache.write_bytes(pickle.dumps((fingerprint(options.tree), cached)))
    models, theirs = ({name: cached[name][part] for name in models} for part in (0, 1))
    ours = ask(THIS_TREE, {name: (model, theirs[name].get("values")) for name, model in models.items()})
    for name in options.show or ():
        print(f"\n== {name}\n{models[name][0]}\n\ndata = {models[name][1]}")
        for side, found in (("there", theirs[name]), ("here", ours[name])):
            print(f"\n{side}:", *(f"{key}: {value}" for key, value in found.items()), sep="\n")
    return int(not report(models, theirs, ours))


if __name__ == "__main__":
    sys.exit(main())
