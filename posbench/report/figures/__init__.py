"""The PNG and PDF figures, for a paper."""
