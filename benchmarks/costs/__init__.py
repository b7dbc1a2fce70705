"""The parts of the `cluster` benchmark: simulated runs, their plots, and a real run."""
