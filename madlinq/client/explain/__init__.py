"""``Matrix.explain``: what a plan would do, before any of it runs."""
