"""What operations say about their results, and the probes that test it."""
