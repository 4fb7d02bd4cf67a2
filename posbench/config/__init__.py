"""From overrides and YAML files, through Hydra, to typed and checked settings."""

from posbench.validation import MAX_WEIGHTS  # released plug-ins import it from here

__all__ = ["MAX_WEIGHTS"]
