"""The scheduler: it expands stages, places vertices, and knows where every block is."""
