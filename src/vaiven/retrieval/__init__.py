"""Selects the passages of a long text that match a query."""
