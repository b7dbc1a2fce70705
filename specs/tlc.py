"""Run TLC on ``FGP.tla``."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from specs.properties import INVARIANTS
from specs.state import Constants

SPEC = Path(__file__).with_name("FGP.tla")


class TlcError(Exception):
    """TLC found a violation or could not run. The message is its output."""


def configuration(constants: Constants) -> str:
    """The text of a ``.cfg`` file."""
    values = constants._asdict()
    lines = ["SPECIFICATION Spec", "CONSTANTS", f"    Graph <- {values.pop('Graph')}"]
    lines += ["    Audited = {" + ", ".join(f'"{v}"' for v in values.pop("Audited")) + "}"]
    lines += [f"    {name} = {str(value).upper()}" for name, value in values.items()]
    lines += ["INVARIANTS", *(f"    {name}" for name in INVARIANTS), "PROPERTY Termination"]
    lines += ["\\* A finished job has no next state. Termination catches real deadlocks."]
    return "\n".join([*lines, "CHECK_DEADLOCK FALSE", ""])


def distinct_states(constants: Constants, jar: Path, spec: Path = SPEC) -> int:
    """Have TLC check every property, and return how many states it found."""
    with tempfile.TemporaryDirectory() as directory:
        shutil.copy(spec, Path(directory, "FGP.tla"))
        Path(directory, "FGP.cfg").write_text(configuration(constants))
        # Unless this file is in its home, TLC looks for a server to send usage statistics to.
        Path(directory, ".tlaplus").mkdir()
        Path(directory, ".tlaplus", "esc.txt").write_text("NO_STATISTICS\n")
        homes = [f"-Duser.home={directory}", f"-Djava.io.tmpdir={directory}"]
        java = ["java", "-XX:+UseParallelGC", *homes]
        tlc = ["-cp", str(jar.resolve()), "tlc2.TLC", "-workers", "1", "-lncheck", "final", "FGP"]
        run = subprocess.run([*java, *tlc], cwd=directory, capture_output=True, text=True)
    count = re.search(r"^\d+ states generated, (\d+) distinct states found, 0 ", run.stdout, re.M)
    if run.returncode or not count or "No error has been found" not in run.stdout:
        raise TlcError(run.stdout + run.stderr)
    return int(count[1])
