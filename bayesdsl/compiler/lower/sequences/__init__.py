"""Binding what moves in time: lags, recursive definitions and hidden sequences; and drawing them step by step."""
