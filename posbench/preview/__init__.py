"""Commands that look before anything trains: `list`, `show` and `check`."""
