"""Looking at a scheme or task without training it: `show` and `check`."""
