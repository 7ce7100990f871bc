"""The one path from a photograph to a prepared face."""
