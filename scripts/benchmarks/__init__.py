"""The benchmark behind docs/speed.md. Start it with scripts/benchmark."""
