"""The IR with its fitted data bound to it, as graphs. The engines, the prior and the scores read it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bayesdsl.compiler.ir.dims import Dims, element_names
from bayesdsl.compiler.ir.model import Line, ModelIR
from bayesdsl.compiler.ir.settings import Settings
from bayesdsl.compiler.lower.values import Fault, Value
from bayesdsl.data.columns import Column
from bayesdsl.distributions.distribution import Distribution
from bayesdsl.distributions.modified import Kind
from bayesdsl.errors import Span
from bayesdsl.graph.arrays import broadcast
from bayesdsl.graph.backends.plan import evaluate
from bayesdsl.graph.node import Node, Shape, inputs_under

Rewrite = Callable[[Node], Node]


@dataclass(eq=False)
class Stepping:
    """How a sequence is distributed. The `rows` of its terms count the variable's own cells."""

    # Where those cells lie on the grid, which has each group's steps together, and how many steps it has.
    cells: np.ndarray
    steps: int
    # Its place among the sequences, within one step.
    turn: int
    terms: list[Term] = field(default_factory=list)


@dataclass(eq=False)
class Variable:
    """An unknown with one prior: a parameter, a part of it, or several that share a multivariate prior."""

    node: Node
    axes: Dims
    distribution: Distribution
    span: Span
    # The parameters that it stands for: several share its last axis.
    names: tuple[str, ...]
    # The place of each of its elements in the flattened parameter, if it is only a part. `axes` are then those of the
    # whole parameter, but for a single element, which has none.
    positions: np.ndarray | None = None
    # A type with a constraint of its own, such as "simplex".
    structure: str | None = None
    # The cutpoint that it must exceed.
    after: Variable | None = None
    # For a sequence, whose `distribution` is flat and gives only its range.
    stepping: Stepping | None = None
    # Whether it is a Gaussian process that the model wrote out with its covariance matrix.
    is_process: bool = False

    @property
    def key(self) -> str:
        return str(self.node.attr)

    @property
    def name(self) -> str:
        """What a message calls it."""
        return self.key.removesuffix(" (drawn)")

    @property
    def terms(self) -> list[Term]:
        """For a sequence, the densities of its rules."""
        return self.stepping.terms if self.stepping else []

    @property
    def is_unconstrained(self) -> bool:
        """Whether it has no bounds, and no type with a constraint."""
        return not self.structure and self.distribution.range() == (None, None)

    @property
    def batch_shape(self) -> Shape:
        """The shape of its prior's terms."""
        return self.node.shape[: self.node.ndim - self.distribution.support.rank]

    def elements(self) -> list[str]:
        if self.positions is not None and self.axes:
            return np.array(element_names(self.names[0], self.axes))[self.positions.ravel()].tolist()
        if len(self.names) == 1:
            return element_names(self.key, self.axes)
        columns = [element_names(name, self.axes[:-1]) for name in self.names]
        return [name for row in zip(*columns, strict=True) for name in row]

    def take_from(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """Its draws, from those of the parameters."""
        if len(self.names) > 1:
            return np.stack([draws[name] for name in self.names], -1)
        whole = draws[self.names[0]]
        return whole if self.positions is None else whole.reshape(len(whole), -1)[:, self.positions]


@dataclass(frozen=True)
class Record:
    """What the modifiers say of a line's rows.

    Each array has the shape of the line's terms. A true value lies from `low` to `high`, the ends included.
    """

    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    faults: tuple[Fault, ...]
    # Where the outcome has a value; where right = or left = holds, in a row with weight; and where upper = has one.
    seen: np.ndarray
    flagged: np.ndarray
    has_top: np.ndarray

    @property
    def is_censored(self) -> np.ndarray:
        return np.asarray((self.kind != Kind.EXACT) & (self.kind != Kind.IGNORED))


@dataclass(eq=False)
class Term:
    """The density of data, or of a defined value, in the rows where its line holds."""

    line: Line
    # The outcome that it describes, as the user would name it; None for a defined value.
    outcome: str | None
    value: Node
    # None for custom( ), whose density is then given.
    distribution: Distribution | None
    custom: Node | None
    shape: Shape
    # The rows that it covers, of `length` in all; None for all of them.
    rows: np.ndarray | None = None
    length: int = 1
    # Which of its terms have an outcome that was really observed; None for all.
    scored: np.ndarray | None = None
    # For an outcome: its values in all `length` rows, after any transformation; NaN where they are missing.
    observed: np.ndarray | None = None
    # For a line with modifiers: what they say of all `length` rows.
    record: Record | None = None

    def nodes(self) -> list[Node]:
        arguments = self.distribution.nodes() if self.distribution else []
        return [self.value, *arguments, *([] if self.custom is None else [self.custom])]

    def density(self, rewrite: Rewrite = lambda node: node) -> Node:
        """Its log density, which broadcasts to `shape`."""
        if self.distribution is None:
            assert self.custom is not None
            return rewrite(self.custom)
        return self.distribution.rewritten(rewrite).log_density(rewrite(self.value))

    def rewritten(self, rewrite: Rewrite) -> Term:
        """The term with its graphs rewritten. It stays the same object if they do."""
        if all(rewrite(node) is node for node in self.nodes()):
            return self
        custom = None if self.custom is None else rewrite(self.custom)
        distribution = self.distribution and self.distribution.rewritten(rewrite)
        return replace(self, value=rewrite(self.value), distribution=distribution, custom=custom)

    def pointwise(self, rewrite: Rewrite = lambda node: node) -> Node:
        return broadcast(self.density(rewrite), self.shape)


@dataclass(eq=False)
class Program:
    """A model with its data bound: its unknowns with their priors, and the other terms of its log density."""

    # Each comes after those that its distribution uses.
    variables: list[Variable]
    terms: list[Term]
    parameters: dict[str, Value]
    definitions: dict[str, Value]
    # The definitions that are reported with the parameters.
    reported: list[str]
    # What it was bound from. The table has the columns that the model uses, in the order of their dimensions.
    ir: ModelIR
    table: Mapping[str, Column]
    settings: Settings
    start: dict[str, np.ndarray] = field(default_factory=dict)

    @functools.cached_property
    def outputs(self) -> dict[str, Value]:
        """What a fit has draws of."""
        return self.parameters | {name: self.definitions[name] for name in self.reported}

    @property
    def size(self) -> int:
        """The number of unknown elements."""
        return sum(variable.node.size for variable in self.variables)

    @property
    def output_size(self) -> int:
        """The number of elements in one draw of the outputs."""
        return sum(value.node.size for value in self.outputs.values())

    @property
    def output_axes(self) -> dict[str, Dims]:
        return {name: value.axes for name, value in self.outputs.items()}

    @property
    def rules(self) -> list[Term]:
        """The terms that are the priors of sequences."""
        return [term for variable in self.variables for term in variable.terms]

    @property
    def likelihood(self) -> list[Term]:
        return [term for term in self.terms if term.outcome]

    def rewritten(self, rewrite: Rewrite) -> Program:
        """The program with every graph rewritten, but for the priors of the variables."""
        return replace(
            self,
            terms=[term.rewritten(rewrite) for term in self.terms],
            parameters={name: replace(x, node=rewrite(x.node)) for name, x in self.parameters.items()},
            definitions={name: replace(x, node=rewrite(x.node)) for name, x in self.definitions.items()},
        )

    def used_in_priors(self) -> set[Node]:
        """The variables on which another's prior or range depends. The rules of sequences are terms, and not priors."""
        nodes = [node for variable in self.variables for node in variable.distribution.nodes()]
        return set(inputs_under([*nodes, *(variable.after.node for variable in self.variables if variable.after)]))

    def variable_draws(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {variable.key: variable.take_from(draws) for variable in self.variables}

    def named_draws(self, draws: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        """Draws of the outputs, from those of the variables."""
        return dict(
            zip(self.outputs, evaluate([value.node for value in self.outputs.values()], draws, count), strict=True)
        )

    def free_elements(self, name: str) -> np.ndarray:
        """The flat positions of a parameter's elements that are unknowns. Any others are known, or do not exist."""
        parts = [variable.positions for variable in self.variables if name in variable.names]
        if any(positions is None for positions in parts):
            return np.arange(self.parameters[name].node.size)
        return np.sort(np.concatenate([np.zeros(0, int), *(np.ravel(x) for x in parts if x is not None)]))

    def parameter_elements(self) -> list[str]:
        """The names of the elements that are unknowns."""
        every = {name: element_names(name, value.axes) for name, value in self.parameters.items()}
        return [elements[place] for name, elements in every.items() for place in self.free_elements(name)]

    def column(self, name: str) -> Column:
        """A column of the fitted data, or a definition that is made of them."""
        return self.table[name] if name in self.table else self.definitions[name].as_column()
