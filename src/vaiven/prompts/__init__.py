"""Builds a model's prompt within its context window."""
