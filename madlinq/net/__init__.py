"""Messages, frames, transports, and the shell that hosts an actor's core."""
