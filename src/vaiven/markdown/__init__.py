"""Markdown rules for model output, shared by the page, the channels and speech."""
