"""The decoder. It names no scheme and no task."""
