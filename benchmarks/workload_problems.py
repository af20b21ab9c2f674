"""The hard models in the shared folder's `workloads/`. The real data among them are from posteriordb."""

import runpy

import numpy as np

PARAMETERS = {
    "accidents_map": "beta0 sigma rho theta phi",
    "closed_population": "p omega",
    "drivers_seasonal": "mu seasonal beta lambda sigma",
    "epidemic_renewal": "alpha_hier y tau phi mu kappa ifr_noise",
    "garch": "mu alpha0 alpha1 beta1",
    "loss_curves": "LR mu_LR sd_LR omega theta loss_sd",
    "motorcycle_process": "z1 z2 a b s1 s2 l1 l2",
    "ovarian_horseshoe": "beta0 beta lambda tau caux",
    "rats_growth": "alpha beta mu_alpha mu_beta sigma_y sigma_alpha sigma_beta",
    "soil_carbon": "gamma k1 k2 alpha21 alpha12 sigma",
    "topics": "theta phi",
    "votes_processes": "a b r F G prop_var tot_var mu l1 l2 l3 l4",
    "horseshoe": "z lam tau a s",
    "ridge": "a b s l",
    "lasso": "a b s",
    "faint_autoregression": "x rho q s",
    "pooled_rates": "p m th",
    "three_crossed": "a u v w su sv sw",
    "related_species": "u v a b s t tv",
    "related_species_with_gaps": "x_impute a b ey ry ex rx",
    "counts_on_a_process": "z a b eta rho",
    "three_tests": "u a b s",
    "bounded_twins": "a b1 b2 s",
}


def _reader(name):
    def read(shared, rng):
        folder = shared / "workloads"
        if not (folder / f"{name}.model").exists():
            return runpy.run_path(folder / "simulated.py")[name]()
        return (folder / f"{name}.model").read_text(encoding="utf-8"), dict(np.load(folder / f"{name}.npz"))

    read.__name__ = name
    return read


def _with_edges(data):
    one, other = np.nonzero(np.triu(data["A"]))
    # The map is in one piece, so adding a constant matrix makes its Laplacian invertible.
    share = 1 / len(data["A"])
    variances = np.diag(np.linalg.inv(np.diag(data["A"].sum(1)) - data["A"] + share)) - share
    edges = {"one": one + 1, "other": other + 1, "edges": np.array([len(one)])}
    return {"y": data["y"], "E": data["E"], "scale": np.exp(np.log(variances).mean())} | edges


def _by_catches(data):
    catches, animals = np.unique(np.bincount(data["id"] - 1, data["y"]), return_counts=True)
    return {"catches": catches, "animals": animals * 1.0, "visits": np.array([data["t"].max()])}


def _with_fitted_rows(data):
    rows = np.flatnonzero(data["fitted"]) + 1
    return data | {"deaths": np.nan_to_num(data["deaths"]).astype(int), "rows": rows, "count": np.array([len(rows)])}


def _with_counts(data):
    counts = np.zeros((data["doc"].max(), data["V"]))
    np.add.at(counts, (data["doc"] - 1, data["w"] - 1), 1)
    return data | {"counts": counts}


def _with_regions(data):
    return data | {"region_of": data["region"][np.unique(data["state"], return_index=True)[1]]}


def _with_gaps(data):
    gaps = np.flatnonzero(np.isnan(data["x"])) + 1
    return data | {"x": np.nan_to_num(data["x"]), "gaps": gaps, "count": np.array([len(gaps)])}


MODELS = [_reader(name) for name in PARAMETERS]
FOR_STAN = {
    "accidents_map": _with_edges,
    "closed_population": _by_catches,
    "epidemic_renewal": _with_fitted_rows,
    "topics": _with_counts,
    "votes_processes": _with_regions,
    "three_crossed": lambda data: data | {name: data[name] + 1 for name in "ghk"},
    "related_species_with_gaps": _with_gaps,
}
