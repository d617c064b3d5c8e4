"""Timings beside the tools that a user would otherwise pick."""
