"""The work. No FastAPI and no HTTP status codes."""
