"""New data that is accepted, but will not do what its author probably expects."""

from collections.abc import Iterator

import numpy as np

from bayesdsl.compiler.lower.reparameterise import standard_scores
from bayesdsl.compiler.prediction import Prediction
from bayesdsl.data.columns import Table
from bayesdsl.errors import BayesWarning, suggest
from bayesdsl.syntax.tree import Name


def new_data_warnings(scope: Prediction) -> Iterator[BayesWarning]:
    if not scope.new_rows:
        return
    for name, value in scope.program.parameters.items():
        if name in scope.data:
            problem = f"'{name}' is a parameter, so its value in the new data is not used"
            yield BayesWarning(problem, value.span, f"to set it, pass post=dict(extract_samples(fit), {name}=0)")
    yield from _new_levels_of_fixed_effects(scope)
    yield from _changed_group_predictors(scope)


def _new_levels_of_fixed_effects(scope: Prediction) -> Iterator[BayesWarning]:
    program = scope.program
    scores = standard_scores(program, fewest=1) if scope.request.new_labels else {}
    for variable in program.variables if scope.request.new_labels else ():
        fixed = variable not in scores and variable.distribution.is_fixed
        for axis in variable.axes if fixed else ():
            if (grown := scope.resize(axis)).labels and grown.size > axis.size:
                label = str(grown.labels[axis.size])
                problem = (
                    f"'{variable.key}' is not a varying effect, so its new label '{label}' is drawn from its prior"
                )
                yield BayesWarning(problem, variable.span, suggest(label, map(str, axis.names())))


def _pairs(table: Table, index: str, column: str) -> set[tuple[object, object]]:
    labels, values = (table[name].plain() for name in (index, column))
    if values.ndim > 1 or (labels.ndim and values.ndim and len(labels) != len(values)):
        return set()
    return set(zip(*(side.ravel().tolist() for side in np.broadcast_arrays(labels, values)), strict=True))


def _changed_group_predictors(scope: Prediction) -> Iterator[BayesWarning]:
    outline, fitted = scope.outline, scope.home.table
    for name, lines in outline.parameters.items():
        index = lines[0].indexes[0] if lines and len(lines[0].indexes) == 1 else None
        if name not in scope.request.given or not isinstance(index, Name) or index.text not in scope.data:
            continue
        for column, use in outline.reach(*lines[0].right_side()).items():
            if column in scope.data and column in fitted and index.text in fitted:
                known = dict(_pairs(fitted, index.text, column))
                if any(known.get(label, value) != value for label, value in _pairs(scope.data, index.text, column)):
                    problem = (
                        f"the new data changes '{column}' for a fitted '{index.text}', which keeps its fitted '{name}'"
                    )
                    yield BayesWarning(problem, use.span, 'use contrast( ), or a new label with new_groups="sample"')
