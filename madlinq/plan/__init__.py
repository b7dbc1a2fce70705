"""What a job is made of: tilings, the tracer, stages and their graphs. No numerics and no I/O."""
