"""The Python API: admits messages, runs their turns, and streams events to subscribers."""
