"""Choosing whatever the user left open, on the training record alone."""
