"""PDF extraction."""
