"""Checks on a typed model: refusals of what would give a wrong answer, and warnings of likely slips."""
