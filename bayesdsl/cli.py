"""The command line: fit, check and predict."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bayesdsl as bd
from bayesdsl.errors import BayesError, DataError, holding_warnings

if TYPE_CHECKING:
    import pandas as pd

_METHODS = {"auto": "fit", "quap": "quap", "nuts": "ulam", "grid": "grid"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bayesdsl", description="Bayesian models in the notation of Statistical Rethinking."
    )
    parser.add_argument("--version", action="version", version=f"bayesdsl {bd.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit = commands.add_parser("fit", help="fit a model and print its summary")
    check = commands.add_parser("check", help="say what each name is, with sizes and bounds, without fitting")
    predict = commands.add_parser("predict", help="predict new rows from a saved fit")
    for command, run in ((fit, _fit), (check, _check), (predict, _predict)):
        command.set_defaults(run=run)
    for command in (fit, check):
        command.add_argument("model", metavar="MODEL", help="a .model file")
        command.add_argument(
            "data", metavar="DATA", nargs=None if command is fit else "?", help="a CSV, Excel, Parquet, JSON or R file"
        )
    predict.add_argument("fit", metavar="FIT", help="a file written by fit --save")
    predict.add_argument("data", metavar="NEWDATA", help="the predictors for the new rows")
    fit.add_argument(
        "--method", choices=_METHODS, default="auto", help="auto picks the quickest that passes its checks"
    )
    for command in (fit, check, predict):
        command.add_argument("--where", metavar="CONDITION", help='use only some rows, as in "age >= 18"')
    for command in (fit, predict):
        command.add_argument("--prob", type=float, default=0.89, metavar="P", help="the intervals' mass (default 0.89)")
        command.add_argument("--seed", type=int, metavar="N", help="make the draws reproducible")
        command.add_argument("--format", choices=("table", "csv", "json"), default="table")
    fit.add_argument("--save", metavar="FILE", help="save the fit, for predict or load_fit")
    fit.add_argument("--plot", metavar="FILE", help="draw the estimates to a PNG, PDF or SVG file")
    predict.add_argument(
        "--new-groups", choices=("error", "sample"), default="error", help="what to do with unseen labels"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # CSV that goes to a file or a program must keep every name, whatever the console can show.
        is_file = getattr(options, "format", None) == "csv" and not sys.stdout.isatty()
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
    from bayesdsl.compiler.selection import rows_where

    data = bd.read_data(options.data)
    return data if options.where is None else rows_where(data, options.where)


def _check_outputs(options: argparse.Namespace) -> None:
    """Before the fit, so that a slip in a path costs no time and overwrites no input."""
    taken = {Path(options.model).resolve(), Path(options.data).resolve()}
    for path in filter(None, (options.save, options.plot)):
        target = Path(os.path.expanduser(path)).resolve()
        if target in taken:
            raise DataError(
                f"writing to '{path}' would overwrite another file of this command", hint="choose another name"
            )
        if not target.parent.is_dir() or target.is_dir():
            raise DataError(f"cannot write to '{path}'", hint="give a file's name, in a folder that exists")
        taken.add(target)
    if options.plot and Path(options.plot).suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg"):
        raise DataError(f"cannot draw to '{options.plot}'", hint="end its name with .png, .pdf or .svg")


def _fit(options: argparse.Namespace) -> None:
    model = bd.load(options.model)
    from bayesdsl.arguments import probability

    probability(options.prob, "--prob")
    _check_outputs(options)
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
    from bayesdsl.fitting.prepare import fitting_problem

    if options.data is None:
        rows = list(describe_without_data(model.statements))
    else:
        rows = list(describe(fitting_problem(model, _data(options), None, None).program))
    rows.insert(0, ("name", "role", "size", "range"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _predict(options: argparse.Namespace) -> None:
    import pandas as pd

    fit, data = bd.load_fit(options.fit), _data(options)
    shared = {"seed": options.seed, "new_groups": options.new_groups}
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


def _print(table: pd.DataFrame, style: str) -> None:
    from bayesdsl.posterior.summaries import rounded

    if style == "table":
        print(rounded(table).rename_axis(None).to_string())
    elif style == "json":
        # JSON's own escapes keep it ASCII, which every console passes on unharmed.
        finite = table.astype(object).where(table.abs() < float("inf"), None)
        print(json.dumps(finite.to_dict("index"), indent=1))
    else:
        # A spreadsheet would run a name that starts like a formula.
        print(
            table.rename(index=lambda name: "'" * name.startswith(tuple("=+-@\t\r")) + name).to_csv(
                lineterminator="\n"
            ),
            end="",
        )
