"""Weights & Biases, as a view of the records. No other package imports wandb."""
