"""Event visibility, HTML rendering and speech for replies."""
