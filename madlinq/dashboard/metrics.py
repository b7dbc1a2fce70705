"""A cluster's overview in Prometheus's text format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_TOTALS = {
    "vertices": ("vertices_total", "Tile operations completed."),
    "steps": ("steps_total", "Kernel calls, apart from those of checks."),
    "steps_redone": ("steps_redone_total", "Kernel calls run again for a lost result."),
    "work_s": ("work_seconds_total", "Time in jobs' own kernels."),
    "check_s": ("check_seconds_total", "Time in checks."),
    "faults": ("faults_total", "Wrong results that checks caught."),
    "nodes_lost": ("nodes_lost_total", "Nodes that went without handing over."),
    "received_bytes": ("received_bytes_total", "Blocks that nodes received."),
    "spilled_bytes": ("spilled_bytes_total", "Blocks that nodes wrote to disk."),
}
_OF_NODES = {
    "threads": ("node_threads", "Kernel threads."),
    "cores": ("node_cpu_cores", "Processor time a second."),
    "memory_bytes": ("node_memory_bytes", "Blocks in memory."),
    "memory": ("node_memory_limit_bytes", "The limit on blocks in memory."),
    "disk_bytes": ("node_disk_bytes", "Blocks on disk."),
    "vertices": ("node_vertices", "Tile operations placed on the node."),
    "received_bytes": ("node_received_bytes_total", "Blocks received since joining."),
    "spilled_bytes": ("node_spilled_bytes_total", "Blocks written to disk since joining."),
}


def render(overview: dict[str, Any]) -> str:
    lines: list[str] = []

    def family(name: str, help: str, values: Mapping[str, float]) -> None:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines.extend((f"# HELP madlinq_{name} {help}", f"# TYPE madlinq_{name} {kind}"))
        lines.extend(f"madlinq_{name}{labels} {value}" for labels, value in values.items())

    nodes, counts = overview["nodes"], dict(overview["job_counts"])
    family("uptime_seconds", "Time since the scheduler started.", {"": overview["uptime_s"]})
    family("nodes", "Nodes in the cluster.", {"": len(nodes)})
    family("clients", "Clients connected.", {"": overview["clients"]})
    family("jobs_running", "Jobs that have not ended.", {"": counts.pop("running")})
    family("jobs_waiting", "Those of them that cannot go on.", {"": overview["jobs_waiting"]})
    longest_s = max((step["seconds"] for step in overview["running"]), default=0.0)
    family("longest_step_seconds", "The age of the oldest step that is running.", {"": longest_s})
    family("jobs_total", "Jobs ended.", {_label("outcome", k): n for k, n in counts.items()})
    states = Counter(each["state"] for each in overview["published"])
    by_state = {_label("state", x): states[x] for x in ("whole", "repairing", "returning", "lost")}
    family("published", "Published matrices and factors.", by_state)
    for key, (name, help) in _TOTALS.items():
        family(name, help, {"": overview["totals"][key]})
    for key, (name, help) in _OF_NODES.items():
        family(name, help, {_label("node", node["name"]): node[key] for node in nodes})
    return "\n".join(lines) + "\n"


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{{{name}="{escaped}"}}'
