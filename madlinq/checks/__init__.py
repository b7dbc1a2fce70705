"""Checking the arithmetic: what to check within a budget, how, and what a failure means."""
