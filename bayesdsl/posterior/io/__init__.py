"""Fits in files: saving, opening and migrating them, and exporting them to ArviZ."""
