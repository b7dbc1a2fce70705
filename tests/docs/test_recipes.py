"""The shell recipes for clusters, with every machine on loopback."""

import re

import pytest

from tests.docs.pages import blocks, read
from tests.docs.reader import run
from tests.ports import reserve_port

RECIPES = [block for block in blocks(read("docs/deploying/cluster.md")) if block.language == "sh"]
STAND_INS = {
    "srun": 'shift; exec "$@"',
    # Each host has a home of its own, so it has the token only if the recipe copies it there.
    "ssh": 'mkdir -p "$1/venv/bin"; cd "$1"\n'
    'export HOME=$PWD; ln -sf "$(command -v python)" venv/bin; exec sh -c "$2"',
}
ANALYSIS = """
import madlinq as ml
from tests.cluster.rig import until

with ml.Client({arguments}) as client:
    until(lambda: len(client.nodes()) == {nodes})
    print("the sum is", ml.ones((6, 6), tile=2).sum().item())
"""


@pytest.mark.soak
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda block: f"line {block.line}")
def test_the_recipe_gives_a_cluster_that_computes(recipe, tmp_path):
    address = f"127.0.0.1:{reserve_port()}"
    script = re.sub(r"head\.example|0\.0\.0\.0|\$\(hostname\)", "127.0.0.1", recipe.text)
    script = script.replace("127.0.0.1:7400", address)
    # What a reader would type on several machines, one after another.
    script = re.sub(r"(?m)^(python -m madlinq.node [^&#\n]*)(#.*)?$", r"\1 &", script)
    script = re.sub(r"(?m)^(madlinq status .*)$", r"until \1; do :; done", script)

    if "analysis.py" in script:
        analysis = ANALYSIS.format(arguments="", nodes=1)
    else:
        tls = "ml.TLS(ca='cert.pem')" if "--tls" in script else None
        nodes = 3 if "ssh" in script else 2
        analysis = ANALYSIS.format(arguments=f"{address!r}, tls={tls}", nodes=nodes)
        script += "python analysis.py\n"
    (tmp_path / "analysis.py").write_text(analysis)
    env = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": "", "MADLINQ_LISTEN": address}
    assert "the sum is 36" in run(["bash", "-ec", script], tmp_path, STAND_INS, env)
