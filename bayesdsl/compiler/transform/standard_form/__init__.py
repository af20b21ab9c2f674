"""Changes of variables that give a model's scales and effects the form that the search and the samplers know best.

The posterior stays the same, and the user's own parameters are still the ones reported.
"""

from bayesdsl import switches
from bayesdsl.compiler.lower.program import Program
from bayesdsl.compiler.transform.standard_form.centring import with_effects_centred
from bayesdsl.compiler.transform.standard_form.noise import with_noise_as_sd


def in_standard_form(program: Program) -> Program:
    """The same posterior, with effects centred and the noise's sd as a parameter."""
    return with_noise_as_sd(with_effects_centred(program)) if switches.enabled("reparameterise") else program
