"""Specs and request and reply bodies, a file per subject. No torch, no FastAPI."""
