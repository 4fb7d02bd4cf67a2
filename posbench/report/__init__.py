"""From stored records to tables, verdicts and figures. Imports no torch, Hydra or wandb."""
