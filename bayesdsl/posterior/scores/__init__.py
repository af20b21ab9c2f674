"""The likelihood of each observation, and the scores that need no refit."""
