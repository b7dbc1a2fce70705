"""Make some web logs, and run the Pig Latin script visits.pig on them with every row checked."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

rng = random.Random(0)
with tempfile.TemporaryDirectory() as folder:
    readers = [f"{n},{rng.choice(['Chile', 'Ghana', 'Nepal'])}\n" for n in range(90)]
    Path(folder, "readers.csv").write_text("".join(readers))
    for day in range(2):
        visits = [
            f"{rng.randrange(100)}\t{rng.choice(['news', 'shop'])}\t{rng.randrange(60)}\n"
            for _ in range(1000)
        ]
        Path(folder, f"visits-{day}.tsv").write_text("".join(visits))
    script = Path(__file__).with_suffix(".pig")
    command = ["madlinq", "pig", str(script), "-p", f"folder={folder}", "--check", "all"]
    subprocess.run([sys.executable, "-m", *command], check=True)
