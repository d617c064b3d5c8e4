"""Replies in, tables and pictures out. Only `canvas.py` imports matplotlib, and only the pool imports that."""
