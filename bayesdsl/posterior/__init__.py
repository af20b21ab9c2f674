"""What is done with a fit, written once for every engine."""
