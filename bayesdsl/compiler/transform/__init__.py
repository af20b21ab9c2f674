"""Program to Program, and Program to one log density: the passes that leave the posterior as it is and make it cheaper."""
