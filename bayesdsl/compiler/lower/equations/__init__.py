"""Binding differential equations: their doses, their measured inputs and their solutions."""
