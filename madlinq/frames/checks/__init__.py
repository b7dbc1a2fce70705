"""What must hold between a relational operator's input and output. Only pandas is known here."""
