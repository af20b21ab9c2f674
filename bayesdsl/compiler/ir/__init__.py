"""The model as an immutable, typed value: every axis has an identity, and every name a role."""
