"""What the libraries import on first use, as found by the check for late imports at the end of a run."""

JAX_INTERNALS = [
    "jax.experimental.multihost_utils",
    "jax.experimental.xla_metadata",
    "jaxlib.mlir.dialects.builtin",
    "jaxlib.mlir.dialects.mhlo",
    "jaxlib.mlir.extras.meta",
]
PYTENSOR_INTERNALS = [
    "filelock",
    "pytensor.link.c.cutils",
    "pytensor.link.c.cvm",
    "pytensor.link.c.exceptions",
    "setuptools",
]
NUTPIE_INTERNALS = [
    "arro3.core",
    "dask.array",
    "numba.core.boxing",
    "pyarrow.pandas_compat",
    "pyarrow.vendored.version",
    "pymc.model.transform.optimization",
    "pytensor.link.numba.dispatch",
]
