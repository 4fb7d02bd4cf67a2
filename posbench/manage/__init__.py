"""Commands that look after stored results: `status`, `remove` and `verify`."""
