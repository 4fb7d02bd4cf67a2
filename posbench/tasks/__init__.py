"""Task generators, one file per family."""
