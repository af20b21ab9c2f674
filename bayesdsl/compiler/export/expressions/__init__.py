"""The IR's expressions in Stan. `handlers` says which module translates each kind."""
