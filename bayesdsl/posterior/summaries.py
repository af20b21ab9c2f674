"""Tables that summarise a fit, draws or data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from bayesdsl.arguments import Seed, generator, one_of, probability, whole
from bayesdsl.compiler.ir.dims import Dims, element_names, name_of
from bayesdsl.data.columns import SparseMatrix, Table
from bayesdsl.errors import BayesError, DataError, listing, nearest, suggest
from bayesdsl.keywords import require_known
from bayesdsl.posterior.column_statistics import SummaryOptions, described, moments
from bayesdsl.posterior.draws import Draws
from bayesdsl.posterior.fitted import Fitted, require_fit
from bayesdsl.posterior.predict.extraction import as_draws
from bayesdsl.posterior.representations import Gaussian, Lattice, Sample, described_by

# Enough draws of `quap`, for what has no formula, that the second decimal of a probability is right.
_SIMULATED = 40_000


def to_draws(x: Any, count: int = _SIMULATED, seed: Seed = 0) -> Draws:
    """Draws from a fit, an array, or the numeric columns of a table."""
    if isinstance(x, Draws):
        return x
    if isinstance(x, Fitted):
        elements = x.outputs.draw_size
        size = x.posterior.size if isinstance(x.posterior, Sample) else min(count, max(1000, 20_000_000 // elements))
        return as_draws(x.outputs, x.draws(size, generator(seed)))
    return Draws(_numeric_columns(x))


def _numeric_columns(x: Any) -> dict[str, np.ndarray]:
    if isinstance(x, list | tuple | pd.Series) or (isinstance(x, np.ndarray) and not x.dtype.names):
        x = {str(getattr(x, "name", None) or "x"): x}
    table, columns = Table(x), {}
    for name in table:
        try:
            if table[name].text is None and table[name].values.size and not isinstance(table[name], SparseMatrix):
                columns[name] = np.atleast_1d(table[name].values)
        except DataError:
            continue
    if not columns:
        raise DataError("there are no numbers to summarise")
    return columns


def _selected(axes: Mapping[str, Dims], depth: int, pars: str | Iterable[str] | None) -> Iterator[tuple[str, Any]]:
    """Each name to show, and which of its elements. A name in `pars` is shown whatever its depth."""
    depth = whole(depth, "depth", 1, 3)
    # Pairs by labels, for one, would otherwise give an empty table.
    depth = 3 if depth == 2 and all(len(dims) > 1 for dims in axes.values()) else depth
    if pars is None:
        yield from ((name, slice(None)) for name, dims in axes.items() if len(dims) < depth or depth == 3)
        return
    for wanted in map(str, pars if isinstance(pars, Iterable) and not isinstance(pars, str) else [pars]):
        name = name_of(wanted, axes)
        elements = element_names(name, axes[name]) if name in axes else list(axes)
        if wanted not in axes and wanted not in elements:
            raise BayesError(
                f"there is no '{wanted}' to summarise",
                hint=suggest(wanted, elements, f"there are {listing(elements, 12)}"),
            )
        yield name, slice(None) if wanted in axes else [elements.index(wanted)]


def precis(
    x: Any,
    prob: float = 0.89,
    depth: int = 2,
    pars: str | Iterable[str] | None = None,
    *,
    interval: str = "pi",
    centre: str = "mean",
) -> pd.DataFrame:
    """The mean, sd and percentile interval of each element of a fit, of draws, or of a table's columns.

    `depth` 1 shows scalars, 2 adds vectors, and 3 shows everything. `interval="hdi"` gives the narrowest interval, and
    `centre="median"` the median in place of the mean.

    `pars` chooses names, such as "a", or elements, such as "a[1]". A sampled fit also gets `rhat` and `ess_bulk`, and
    draws and tables get a text `histogram`. For `quap` and `grid` the rows of parameters are exact, except that an
    interval of `quap` is simulated if a bound cuts it short.
    """
    figures = SummaryOptions(
        (1 - probability(prob)) / 2,
        is_narrowest=one_of(interval, "interval", ("pi", "hdi")) == "hdi",
        is_median=one_of(centre, "centre", ("mean", "median")) == "median",
    )
    columns = figures.columns
    if isinstance(x, Fitted):
        axes = x.outputs.axes
        if isinstance(x.posterior, Sample):
            columns += ["rhat", "ess_bulk"]
        summarise = _FitRows(x, figures)
    else:
        arrays = x if isinstance(x, Draws) else _numeric_columns(x)
        axes = (
            x.axes
            if isinstance(x, Draws)
            else {name: Draws({name: values}).axes[name] for name, values in arrays.items()}
        )
        columns.append("histogram")

        def summarise(name: str, chosen: Any) -> list[Any]:  # type: ignore[misc]
            values = arrays[name].reshape(len(arrays[name]), -1)[:, chosen]
            return described(values, figures)

    index, rows = [], []
    for name, wanted in _selected(axes, depth, pars):
        chosen = x.outputs.chosen(name) if isinstance(x, Fitted) and isinstance(wanted, slice) else wanted
        index += np.array(element_names(name, axes[name]), dtype=object)[chosen].tolist()
        rows += list(summarise(name, chosen))
    table = pd.DataFrame(rows, index, columns)
    # The diagonal of a correlation matrix varies only by rounding.
    return table.assign(sd=table["sd"].mask(table["sd"] < 1e-15 * table[centre].abs(), 0.0))


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, shares: Iterable[float]) -> np.ndarray:
    """The smallest values whose cumulative weights reach the shares."""
    order = np.argsort(values)
    places = np.searchsorted(weights[order].cumsum(), np.array(list(shares)) - 1e-12)
    return np.asarray(values[order][np.minimum(places, len(values) - 1)])


def _narrowest(values: np.ndarray, weights: np.ndarray, mass: float) -> np.ndarray:
    """The shortest run of rising values that holds the mass; of several, the one that holds most."""
    totals = weights.cumsum()
    lasts = np.searchsorted(totals, totals - weights + mass - 1e-12)
    firsts = np.flatnonzero(lasts < len(values))
    lasts = lasts[firsts]
    best = np.lexsort(((totals - weights)[firsts] - totals[lasts], lasts - firsts))[0]
    return np.asarray(values[[firsts[best], lasts[best]]])


class _FitRows:
    """Gives the rows of `precis` for a fit: exactly where its posterior allows, and otherwise from draws."""

    def __init__(self, fit: Fitted, wanted: SummaryOptions) -> None:
        self.fit, self.wanted = fit, wanted
        self._draws: Draws | None = None
        self._ends: np.ndarray | None = None
        self._places = described_by(fit.posterior, fit.outputs).places()

    def __call__(self, name: str, chosen: Any) -> Any:
        posterior, wanted, tail = self.fit.posterior, self.wanted, self.wanted.tail
        if isinstance(posterior, Sample):
            chains = posterior.by_chain([name])[..., chosen]
            extra = posterior.examine(chains, ("rhat", "bulk"))
            return np.transpose([*moments(chains.reshape(-1, chains.shape[2]), wanted), *extra])
        if name not in self._places or np.any(self._places[name][chosen] < 0):
            return self._simulated(name, chosen)
        places = self._places[name][chosen]
        if isinstance(posterior, Gaussian):
            mean, sd = posterior.mode[places], np.linalg.norm(posterior.factor[places], axis=1)
            self._ends = posterior.intervals(self.fit.outputs, tail) if self._ends is None else self._ends
            rows = np.transpose([mean, sd, *self._ends[:, places]])
            # A normal's median and narrowest interval are the usual ones, until a bound cuts it short.
            reach = NormalDist().inv_cdf(1 - tail) * sd
            is_cut = np.abs(rows[:, 2:] - np.transpose([mean - reach, mean + reach])).max(1, initial=0) > 0.01 * sd
            if (wanted.is_median or wanted.is_narrowest) and is_cut.any():
                differs = [wanted.is_median, False, wanted.is_narrowest, wanted.is_narrowest]
                rows = np.where(np.outer(is_cut, differs), self._simulated(name, chosen), rows)
            return rows
        return [self._weighted(posterior.axes[k], posterior.marginal(k)) for k in places]

    def _simulated(self, name: str, chosen: Any) -> np.ndarray:
        self._draws = self._draws or to_draws(self.fit)
        values = self._draws[name]
        return np.transpose(moments(values.reshape(len(values), -1)[:, chosen], self.wanted))

    def _weighted(self, values: np.ndarray, weights: np.ndarray) -> list[float]:
        mean, tail = values @ weights, self.wanted.tail
        median, *ends = weighted_quantiles(values, weights, (0.5, tail, 1 - tail))
        if self.wanted.is_narrowest:
            ends = list(_narrowest(values, weights, 1 - 2 * tail))
        return [median if self.wanted.is_median else mean, math.sqrt(np.square(values - mean) @ weights), *ends]


def rounded(table: pd.DataFrame, digits: int = 3, least_decimals: int = 2) -> pd.DataFrame:
    """A summary as text, with the decimals that show `digits` of each row's sd."""

    def cell(value: Any, column: str, sd: float) -> str:
        if isinstance(value, str) or math.isnan(value):
            return value if isinstance(value, str) else ""
        if column in ("rhat", "ess_bulk"):
            return f"{value:.2f}" if column == "rhat" else f"{value:.0f}"
        varies = 1e-13 * abs(value) < sd < math.inf
        decimals = max(least_decimals, digits - 1 - math.floor(math.log10(sd))) if varies else 2
        return f"{value:z.{decimals}f}" if decimals <= 8 and abs(value) < 1e10 else f"{value:.4g}"

    rows = [[cell(value, str(column), row["sd"]) for column, value in row.items()] for _, row in table.iterrows()]
    return pd.DataFrame(rows, table.index, table.columns)


def density_curve(values: np.ndarray, points: int = 512) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel density of draws, reflected at their ends so that it stays inside a bounded range."""
    low, first, third, high = np.quantile(values, [0.001, 0.25, 0.75, 0.999])
    reach = 8 * (third - first) or np.inf
    low, high = (
        max(values.min(), min(low, first - reach), first - 3 * reach),
        min(values.max(), max(high, third + reach), third + 3 * reach),
    )
    counts, edges = np.histogram(values, points, (low, high))
    step = edges[1] - edges[0]
    width = 0.9 * (min(values.std(), (third - first) / 1.34) or values.std()) * len(values) ** -0.2 / step
    radius = int(min(4 * width + 1, points))
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(width, 0.3)) ** 2)
    smooth = np.convolve(np.pad(counts, radius, mode="symmetric"), kernel / kernel.sum(), "valid")
    return edges[:-1] + step / 2, smooth / (len(values) * step)


def _mode(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1 or (len(distinct) < len(values) / 10 and not np.any(distinct % 1)):
        return float(distinct[counts.argmax()])
    grid, density = density_curve(values)
    return float(grid[density.argmax()])


def point_estimates(x: Any) -> pd.DataFrame:
    """The mean, median and mode of each element. A mode is that of the element's own marginal distribution."""
    rows: dict[str, Any] = {}
    posterior = x.posterior if isinstance(x, Fitted) else None
    held = described_by(posterior, x.outputs) if isinstance(posterior, Gaussian | Lattice) else None
    for place, name in enumerate(held.free_elements() if held else ()):
        if isinstance(posterior, Lattice):
            values, weights = posterior.axes[place], posterior.marginal(place)
            rows[name] = (
                values @ weights,
                weighted_quantiles(values, weights, [0.5])[0],
                values[posterior.heights(x.outputs, place).argmax()],
            )
        elif isinstance(posterior, Gaussian):
            rows[name] = [posterior.mode[place]] * 3
    if held is None or len(held.axes) < len(x.outputs.axes):
        for name, column in to_draws(x).to_frame().items():
            values = column.to_numpy(float)[np.isfinite(column.to_numpy(float))]
            rows.setdefault(
                str(name), (values.mean(), np.median(values), _mode(values)) if len(values) else [math.nan] * 3
            )
    return pd.DataFrame(list(rows.values()), list(rows), ["mean", "median", "mode"])


def prob(x: Any, event: str, *, seed: Seed = 0) -> Any:
    """The probability of an event such as "p > 0.5 & p < 0.8". An event about a vector gives one for each element."""

    def happens(draws: Draws) -> np.ndarray:
        values = draws.eval(event)
        if not np.isin(values, (0, 1)).all():
            undefined = np.isnan(values).any()
            raise BayesError(
                f"'{event}' is {'undefined in some draws' if undefined else 'not true or false'}",
                hint="write a comparison, such as b > 0",
            )
        return values

    if isinstance(x, Fitted) and isinstance(lattice := x.posterior, Lattice):
        weights = lattice.weights.ravel()
        cells = np.flatnonzero(weights)
        chunks = np.array_split(cells, -(-len(cells) // 50_000))
        result = sum(
            np.tensordot(weights[chunk], happens(as_draws(x.outputs, lattice.at(x.outputs, chunk))), 1)
            for chunk in chunks
        )
    else:
        result = happens(to_draws(x, seed=seed)).mean(0)
    return np.minimum(result, 1) if np.ndim(result) else min(float(result), 1.0)


def named_fits(
    function: str, fits: Sequence[Any], named: Mapping[str, Any], options: Sequence[str] = ()
) -> dict[str, Fitted]:
    """The fits that were passed to a function, by their given names or as fit1, fit2 and so on."""
    # Any name may be a fit's, so a misspelt option shows only by its value.
    misspelt = [name for name, value in named.items() if not isinstance(value, Fitted) and nearest(name, options)]
    require_known(function, misspelt, options)
    if len(fits) == 1 and isinstance(fits[0], Mapping):
        named, fits = {**fits[0], **named}, ()
    by_name = {f"fit{place}": fit for place, fit in enumerate(fits, 1)} | dict(named)
    if not by_name:
        raise BayesError(f"{function} needs fits", hint=f"write {function}(simple=m1, full=m2)")
    return {name: require_fit(fit, function) for name, fit in by_name.items()}


def coeftab(*fits: Any, **named: Fitted) -> pd.DataFrame:
    """The estimates of several fits side by side, with NaN where a fit lacks the parameter."""
    return pd.concat({name: fit.coef for name, fit in named_fits("coeftab", fits, named).items()}, axis=1, sort=False)
