"""Datasets: reading, storing, splitting and preprocessing."""
