"""Libraries that are slow to import, and so are imported when first used."""

import importlib
from typing import Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(importlib.import_module(self._module), name)
        setattr(self, name, attribute)
        return attribute


jax: Any = _Deferred("jax")
lax: Any = _Deferred("jax.lax")
jax_special: Any = _Deferred("jax.scipy.special")
scipy_special: Any = _Deferred("scipy.special")
scipy_stats: Any = _Deferred("scipy.stats")
blas: Any = _Deferred("scipy.linalg.blas")
lapack: Any = _Deferred("scipy.linalg.lapack")
