"""Changes of variables for effects and hidden sequences that are Gaussian, or nearly so, given the rest."""
