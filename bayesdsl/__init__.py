"""Bayesian models in the notation of Statistical Rethinking.

Names are imported when first used, so that `import bayesdsl` and a syntax error cost no import of NumPy or JAX.
"""

import importlib
from typing import Any

from bayesdsl.version import __version__ as __version__

_UNIVARIATE = """
    norm halfnorm lnorm unif triangle exp gamma gamma2 chisq invgamma beta beta2 student t cauchy halfcauchy logis
    laplace weibull pareto binom bern pois geom nbinom gampois betabinom zipois zibinom ordlogit categorical
    ordprobit skewnorm exgaussian vonmises zagamma2 llogis gompertz invgauss gumbel
"""
_MODULES = {
    "distributions.r.univariate": " ".join(kind + name for name in _UNIVARIATE.split() for kind in "dpqr"),
    "distributions.r.vector_valued": "ddirichlet dlkjcorr dmultinom dmvnorm2 rdirichlet rlkjcorr rmultinom rmvnorm2 "
    "dwishart rwishart dinvwishart rinvwishart",
    "distributions.rescaling": "inv_logit logit normalize standardize",
    "errors": "BayesError BayesWarning DataError FitError ModelError ParseError",
    "model": "Model load",
    "formulas.writing": "glimmer",
    "data.files": "read_data",
    "data.datasets": "dataset",
    "fitting.fit": "fit",
    "fitting.compile_model": "CompiledModel compile_model",
    "fitting.stancode": "stancode standata",
    "fitting.grid": "grid",
    "fitting.quap": "quap",
    "fitting.ulam": "ulam",
    "workflow.calibration": "Calibration calibrate",
    "workflow.cross_validation": "kfold",
    "posterior.fit": "Fit load_fit",
    "posterior.draws": "Draws",
    "posterior.predict.extraction": "extract_prior extract_samples",
    "posterior.predict.calls": "link sim",
    "posterior.effects.contrasts": "contrast means slopes",
    "posterior.effects.survival_curves": "survival",
    "posterior.effects.explained": "r2",
    "posterior.predict.ensembles": "Ensemble",
    "workflow.stacking": "ensemble",
    "posterior.intervals": "HPDI PI mean_hdi mean_pi",
    "posterior.summaries": "coeftab point_estimates precis prob",
    "posterior.scores.criteria": "waic",
    "workflow.leave_one_out": "psis",
    "workflow.comparison": "compare",
    "workflow.marginal_likelihood": "bayes_factor evidence",
    "workflow.diagnosis": "Diagnosis diagnose",
    "causal.dags": "Dag",
    "posterior.effects.model_graph": "dag",
    "causal.adjustment": "adjustment_sets",
    "causal.independence": "implied_independencies",
    "causal.instrumental": "instruments",
    "causal.equivalence": "equivalent_dags",
    "posterior.reporting": "format_table",
    "plots.diagram": "plot_dag",
    "plots.dens": "dens",
    "plots.dist": "plot_dist",
    "plots.joint": "pairs",
    "plots.forest": "plot_compare plot_precis",
    "plots.regression": "plot_fit",
    "plots.surface": "plot_surface",
    "plots.predictive": "postcheck",
    "plots.survival": "plot_survival",
    "plots.traces": "traceplot trankplot",
    "plots.ranks": "plot_calibration",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesdsl' has no attribute '{name}'")
    from bayesdsl.keywords import checking_keywords

    value = getattr(importlib.import_module(f"bayesdsl.{_HOMES[name]}"), name)
    return globals().setdefault(name, value if isinstance(value, type) else checking_keywords(value))


def __dir__() -> list[str]:
    return __all__
