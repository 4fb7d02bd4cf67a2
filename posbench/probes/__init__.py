"""Small computations that test a scheme, a task or a device before a run relies on it."""
