"""Each of the language's distributions as Stan calls it, with functions for those that Stan lacks."""
