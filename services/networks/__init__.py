"""Layers and networks: planned from shapes alone, then built from the plan."""
