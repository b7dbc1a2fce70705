"""Planning as if memory were short, on nodes that have plenty."""

from madlinq.client import defaults
from madlinq.client.session import Session
from madlinq.plan.cluster import Cluster


def limit_blocks(monkeypatch, block_bytes):
    cluster = Cluster(1, 2, 1 << 30, block_bytes)
    fixed = property(lambda _: cluster, lambda *_: None)
    monkeypatch.setattr(Session, "cluster", fixed, raising=False)
    monkeypatch.setattr(defaults, "this_machine", lambda: cluster)
