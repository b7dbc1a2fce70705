"""A node: its daemon, store and engine, and the process that supervises them."""
