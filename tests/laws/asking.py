"""A generated model as a fit, whose draws are all the generator's own values."""

import functools
from dataclasses import dataclass

import numpy as np

import bayesdsl as bd
from bayesdsl.compiler.transform.discrete.cutoffs import cut_off, open_counts
from bayesdsl.compiler.transform.discrete.marginal import marginal
from bayesdsl.fitting.problem import fitting_problem
from bayesdsl.posterior.representations import Sample
from laws.distributions import Categories


@dataclass
class Case:
    model: object
    written: object
    rows: list

    @functools.cached_property
    def fit(self):
        return self.fit_of(1)

    def fit_of(self, count):
        """Discrete unknowns are drawn given the rest. A sequence loses the steps that these rows do not reach."""
        problem, draws = fitting_problem(self.written.text, self.written.data, None, None), {}
        program = problem.program
        for name, value in self.written.values.items():
            own = np.asarray(value, float)[tuple(map(slice, program.parameters[name].node.shape))]
            draws[name] = np.broadcast_to(own, (count, *own.shape))
        program = cut_off(program) if open_counts(program) else program
        if summed := marginal(program):
            draws = summed.completed(program, draws, count, np.random.default_rng(0))
        draws = program.named_draws(program.variable_draws(draws), count)
        return bd.Fit(problem.model, program, Sample(draws, 1, {}, {"ess": count}), "importance")

    @property
    def outcome(self):
        return self.model.outcomes[0]

    @property
    def name(self):
        return self.outcome.columns[0]

    @property
    def covered(self):
        return np.array([self.outcome.covers(row) for row in self.rows])

    @property
    def weights(self):
        return self.covered * np.array([row[self.outcome.weights] if self.outcome.weights else 1 for row in self.rows])

    def has(self, *words):
        return any(word in feature for word in words for feature in self.model.features)

    def ask(self, function, *arguments, fit=None, **options):
        return function(fit or self.fit, *arguments, vars=self.name, seed=1, **options)[self.name][0]

    @functools.cached_property
    def linked(self):
        return self.ask(bd.link)

    def truth(self, shift=0):
        """Each row's expected outcome by the generator, with `x` raised; or None where it cannot say."""
        if self.model.ranges or not self.model.exact:
            return None
        rows = [{**row, "x": row.get("x", 0) + shift} for row in self.rows if self.outcome.covers(row)]
        return np.array([self.mean(row, {}) for row in rows])

    def mean(self, row, unknowns):
        """A row's expected outcome, or the probability of each of its unordered categories."""
        law = self.outcome.law(row, unknowns)
        if self.linked.ndim > 1:
            assert isinstance(law, Categories)
            return np.array([law.probabilities.get(k + 1, 0) for k in range(self.linked.shape[1])])
        if self.name in self.model.logged:
            return np.exp(law.arguments[0] + law.arguments[1] ** 2 / 2)
        return np.ravel(law.mean())[0]

    def new_rows(self, places, **changed):
        """Some of the rows as new data, with no outcome."""
        count, data = len(self.rows), {**self.written.data, **changed}
        outcomes = {column for outcome in self.model.outcomes for column in outcome.columns}
        by_row = {*self.rows[0], *self.model.row_matrices, "day", "g_code", "h_code"} - outcomes
        # With their column of doses they would be a new regimen.
        by_row -= {name for name in by_row if name.startswith("amt")}
        taken = {name: x for name, x in data.items() if name in by_row and len(x) == count}
        return {name: x.iloc[places] if hasattr(x, "iloc") else x[places] for name, x in taken.items()}

    @property
    def has_unknowns_of_rows(self):
        """New rows would not have the fitted ones' latent or missing values."""
        return self.has("each row", "missing")
