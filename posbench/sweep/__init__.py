"""From a command line to finished runs: plan the grid, launch it, show progress."""
