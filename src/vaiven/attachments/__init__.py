"""Stores files, and converts them to what each model accepts."""
