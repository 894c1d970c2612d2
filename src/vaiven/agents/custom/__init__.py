"""Custom agents, written in Python by the operator."""
