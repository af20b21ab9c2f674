"""Sparse matrices whose entries are graphs: finding them, ordering them and factorising them."""
