"""Positional schemes, one file per family, and the position ids they are given."""
