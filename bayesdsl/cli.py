"""The command line: glimmer, fit, check, predict, contrast, compare and stan."""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesdsl as bd
from bayesdsl.errors import BayesError, DataError, holding_warnings, warn

if TYPE_CHECKING:
    import pandas as pd

_METHODS = {"auto": "fit", "quap": "quap", "nuts": "ulam", "grid": "grid"}
_DOCUMENTS = ("csv", "markdown", "latex")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayesdsl", description="Bayesian models in the notation of Statistical Rethinking."
    )
    parser.add_argument("--version", action="version", version=f"bayesdsl {bd.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit = commands.add_parser("fit", help="fit a model and print its summary")
    check = commands.add_parser("check", help="say what each name is, with sizes and bounds, without fitting")
    predict = commands.add_parser("predict", help="predict new rows from a saved fit")
    contrast = commands.add_parser("contrast", help="the effect of setting columns one way and not another")
    means = commands.add_parser("means", help="the average expected outcome, with anything or nothing set")
    compare = commands.add_parser("compare", help="rank saved fits by how well they predict")
    runs = {fit: _fit, check: _check, predict: _predict, contrast: _contrast, means: _means, compare: _compare}
    for command, run in runs.items():
        command.set_defaults(run=run)
    glimmer = commands.add_parser("glimmer", help="write the model of a regression formula")
    glimmer.set_defaults(run=_glimmer, format="model")
    glimmer.add_argument("formula", metavar="FORMULA", help='in quotes, as in "y ~ x + (1 | g)"')
    glimmer.add_argument("data", metavar="DATA", help="a CSV or other file of data")
    glimmer.add_argument("--family", default="gaussian", help="such as bernoulli or poisson (default gaussian)")
    glimmer.add_argument("--link", help="such as probit, in place of the family's usual link")
    glimmer.add_argument("--no-center", dest="center", action="store_false", help="leave predictors as they are")
    stan = commands.add_parser("stan", help="print the model as a Stan program")
    stan.set_defaults(run=_stan, format="model")
    stan.add_argument("--save", metavar="FILE", help="write the program to this file, and do not print it")
    stan.add_argument("--save-data", metavar="FILE", help="write the program's data to this JSON file")
    for command in (fit, check, stan):
        command.add_argument("model", metavar="MODEL", help="a .model file")
        command.add_argument(
            "data", metavar="DATA", nargs="?" if command is check else None, help="a CSV or other file of data"
        )
    check.add_argument("--ir", action="store_true", help="show the typed model as the compiler holds it")
    for command in (predict, contrast, means):
        command.add_argument("fit", metavar="FIT", help="a file written by fit --save")
    contrast.add_argument(
        "first",
        metavar="FIRST",
        help='the values to set, as in male=1, age=age+10 or "dose=2, site=north"; or a column',
    )
    contrast.add_argument(
        "second",
        metavar="SECOND",
        nargs="?",
        help="the values whose outcome is subtracted; none for every pair of labels",
    )
    contrast.add_argument("--scale", choices=("difference", "ratio", "odds"), default="difference")
    means.add_argument("setting", metavar="SETTING", nargs="?", help="the values to set, as in drug=B")
    for command in (contrast, means):
        command.add_argument("--data", metavar="FILE", help="average over these rows, such as a census")
        command.add_argument("--weights", metavar="COLUMN", help="how much each row counts")
        command.add_argument("--by", action="append", metavar="COLUMN", help="a row for each label; it may be repeated")
        command.add_argument("--categories", action="store_true", help="a probability for each ordered category")
        command.add_argument(
            "--dag", metavar="GRAPH", help="a causal graph, or its file, that must identify the effect"
        )
    compare.add_argument("fits", metavar="FIT", nargs="+", help="files written by fit --save")
    compare.add_argument("--func", choices=("psis", "waic", "kfold"), default="psis", help="the score (default psis)")
    for command in (contrast, means, compare):
        command.add_argument("--outcome", action="append", metavar="NAME", help="only this outcome; it may be repeated")
    predict.add_argument("data", metavar="NEWDATA", help="the predictors for the new rows")
    fit.add_argument(
        "--method", choices=_METHODS, default="auto", help="auto picks the quickest that passes its checks"
    )
    for command in (fit, check, predict, glimmer, stan):
        command.add_argument("--where", metavar="CONDITION", help='use only some rows, as in "age >= 18"')
    for command in (fit, predict, contrast, means):
        command.add_argument("--prob", type=float, default=0.89, metavar="P", help="the intervals' mass (default 0.89)")
    for command in (fit, predict, contrast, means, compare):
        command.add_argument("--seed", type=int, metavar="N", help="make the draws reproducible")
        command.add_argument("--format", choices=("table", "json", *_DOCUMENTS), default="table")
    fit.add_argument("--save", metavar="FILE", help="save the fit, for the other commands or load_fit")
    fit.add_argument("--plot", metavar="FILE", help="draw the estimates to a PNG, PDF or SVG file")
    for command in (predict, contrast, means):
        command.add_argument(
            "--new-groups", choices=("error", "sample"), default="error", help="what to do with unseen labels"
        )
        command.add_argument(
            "--groups", choices=("fitted", "average", "new"), default="fitted", help="which varying effects to use"
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A document that goes to a file or a program must keep every name, whatever the console can show.
        is_file = getattr(options, "format", None) in (*_DOCUMENTS, "model") and not sys.stdout.isatty()
        sys.stdout.reconfigure(encoding="utf-8" if is_file else None, errors="backslashreplace")
    with holding_warnings() as held:
        try:
            options.run(options)
            sys.stdout.flush()
        except BayesError as error:
            print(f"error: {error}".replace('new_groups="sample"', "--new-groups sample"), file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            # Python would otherwise complain again as it flushes on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        finally:
            for warning in held:
                print(f"warning: {warning}", file=sys.stderr)
    return 0


def _data(options: argparse.Namespace) -> Any:
    from bayesdsl.compiler.pipeline import select_rows_where

    data = bd.read_data(options.data)
    return data if options.where is None else select_rows_where(data, options.where)


def _glimmer(options: argparse.Namespace) -> None:
    print(bd.glimmer(options.formula, _data(options), options.family, options.link, center=options.center).text, end="")


def _check_outputs(options: argparse.Namespace, *paths: str | None) -> None:
    """Before the work, so that a slip in a path costs no time and overwrites no input."""
    taken = {Path(os.path.expanduser(path)).resolve() for path in (options.model, options.data)}
    for path in filter(None, paths):
        target = Path(os.path.expanduser(path)).resolve()
        if target in taken:
            raise DataError(
                f"writing to '{path}' would overwrite another file of this command", hint="choose another name"
            )
        if not target.parent.is_dir() or target.is_dir():
            raise DataError(f"cannot write to '{path}'", hint="give a file's name, in a folder that exists")
        taken.add(target)


def _stan(options: argparse.Namespace) -> None:
    model = bd.load(options.model)
    from bayesdsl.fitting.stancode import stan_program

    _check_outputs(options, options.save, options.save_data)
    program = stan_program(model, _data(options))
    if options.save_data:
        _write(options.save_data, json.dumps(program.data) + "\n")
    if options.save:
        _write(options.save, program.code)
    else:
        print(program.code, end="")


def _write(path: str, text: str) -> None:
    try:
        Path(path).expanduser().write_text(text, encoding="utf-8")
    except OSError as error:
        raise DataError(f"cannot write to '{path}': {error.strerror}") from None


def _fit(options: argparse.Namespace) -> None:
    model = bd.load(options.model)
    from bayesdsl.arguments import probability

    probability(options.prob, "--prob")
    _check_outputs(options, options.save, options.plot)
    if options.plot and Path(options.plot).suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise DataError(f"cannot draw to '{options.plot}'", hint="end its name with .png, .pdf or .svg")
    seeded = {"seed": options.seed} if options.method in ("auto", "nuts") else {}
    fit = getattr(bd, _METHODS[options.method])(model, _data(options), **seeded)
    if options.save:
        fit.save(options.save)
    if options.format == "table":
        print(fit.heading)
    _print(bd.precis(fit, options.prob, depth=3).rename_axis("parameter"), options.format)
    if options.plot:
        _plot(fit, options)


def _plot(fit: Any, options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, min(2 + 0.3 * len(fit.coef), 12)), layout="constrained")
    bd.plot_precis(fit, prob=options.prob, ax=figure.subplots())
    try:
        figure.savefig(os.path.expanduser(options.plot), dpi=150)
    except OSError as error:
        raise DataError(f"cannot write to '{options.plot}': {error.strerror}") from None


def _check(options: argparse.Namespace) -> None:
    model = bd.load(options.model)
    from bayesdsl.compiler.describe import describe, describe_without_data
    from bayesdsl.compiler.frontend.user_defined.definitions import describe_functions
    from bayesdsl.compiler.ir.printer import show_model
    from bayesdsl.fitting.checks.improper import improper_density
    from bayesdsl.fitting.problem import fitting_problem

    if options.ir:
        if options.data is None:
            raise BayesError("--ir needs the data, which gives the model its dimensions", hint="name a file of data")
        print(show_model(fitting_problem(model, _data(options), None, None).program.ir))
        return
    if options.data is None:
        rows = list(describe_without_data(model.statements))
    else:
        problem = fitting_problem(model, _data(options), None, None)
        rows = list(describe(problem.program))
        if warning := improper_density(problem):
            warn(warning)
    rows += describe_functions(model.statements)
    rows.insert(0, ("name", "role", "size", "range"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _predict(options: argparse.Namespace) -> None:
    import pandas as pd

    fit, data = bd.load_fit(options.fit), _data(options)
    shared = {"seed": options.seed, "new_groups": options.new_groups, "groups": options.groups}
    tables = [bd.precis(bd.link(fit, data, **shared), options.prob, depth=3)]
    try:
        tables.append(bd.precis(bd.sim(fit, data, **shared), options.prob, depth=3))
    except bd.ModelError as error:
        if tables[0].empty:
            raise
        print(f"note: the outcome is left out, since {error.problem}", file=sys.stderr)
    _print(
        pd.concat(table for table in tables if len(table)).drop(columns="histogram").rename_axis("name"), options.format
    )


def _setting(text: str, columns: Mapping[str, Any]) -> dict[str, Any]:
    """NAME=VALUE, or several between commas. The column says whether 007 is a number or a label."""
    setting: dict[str, Any] = {}
    for part in re.split(r"[,;](?=[^,;=()]+=(?!=))", text):
        name, _, value = (side.strip() for side in part.partition("="))
        if not name or not value or name in setting:
            raise BayesError(
                f"cannot read '{text}' as values to set", hint='write male=1, or "dose=2, site=north"; or a column'
            )
        setting[name] = value = value[1:-1] if re.fullmatch(r"""(["']).*\1""", value) else value
        if name in columns and columns[name].dtype != object:
            with contextlib.suppress(ValueError):
                setting[name] = float({"true": "1", "false": "0"}.get(value.lower(), value))
    return setting


def _contrast(options: argparse.Namespace) -> None:
    fit = bd.load_fit(options.fit)
    is_pairwise = options.second is None and "=" not in options.first
    sides = [options.first] if is_pairwise else [_setting(x, fit.data) for x in (options.first, options.second) if x]
    _print_averages(functools.partial(bd.contrast, fit, *sides, scale=options.scale), options)


def _means(options: argparse.Namespace) -> None:
    fit = bd.load_fit(options.fit)
    _print_averages(
        functools.partial(bd.means, fit, _setting(options.setting, fit.data) if options.setting else None), options
    )


def _print_averages(ask: Callable[..., Any], options: argparse.Namespace) -> None:
    passed = ("data", "weights", "by", "groups", "new_groups", "categories", "dag", "seed")
    effects = ask(vars=options.outcome, **{name: getattr(options, name) for name in passed})
    _print(bd.precis(effects, options.prob, depth=3).drop(columns="histogram").rename_axis("outcome"), options.format)


def _compare(options: argparse.Namespace) -> None:
    stems = [Path(path).stem for path in options.fits]
    names = stems if len(set(stems)) == len(stems) else options.fits
    fits = dict(zip(names, map(bd.load_fit, options.fits), strict=True))
    table = bd.compare(fits, func=getattr(bd, options.func), outcome=options.outcome, seed=options.seed)
    _print(table.rename_axis("fit"), options.format)


def _print(table: pd.DataFrame, style: str) -> None:
    from bayesdsl.posterior.reporting import cells_as_text
    from bayesdsl.posterior.summaries import rounded

    if style == "table":
        print((rounded if "sd" in table else cells_as_text)(table).rename_axis(None).to_string())
    elif style == "json":
        # JSON's own escapes keep it ASCII, which every console passes on unharmed.
        finite = table.astype(object).where(table.abs() < float("inf"), None)
        print(json.dumps(finite.to_dict("index"), indent=1))
    else:
        print(bd.format_table(table, style), end="")
