"""Backing the store up, restoring it, and pruning it."""
