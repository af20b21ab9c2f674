"""A model with values bound to it, as graphs: its density, its simulation and its pointwise likelihood."""
