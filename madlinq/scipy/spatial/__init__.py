"""Parts of ``scipy.spatial``."""
