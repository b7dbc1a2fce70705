"""The dashboard's server. Only ``routes`` and ``listener`` import aiohttp."""
