"""R's d, p, q and r functions, on arrays."""
