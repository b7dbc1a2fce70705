// The words and tables of the two views: the cluster, and one job.

const stateOf = (job) => (job.waiting && job.state === "running" ? "waiting" : job.state);

function figure(name, value, note, alarm) {
  return h("div", h("dt", name), h("dd", toned(h("b", value), alarm && "--bad"), h("small", note)));
}

function showNavigation(jobs, cluster, chosen) {
  const entry = (id, name, ...rest) => {
    const link = h("a", h("div.name", name), ...rest);
    Object.assign(link, { href: id ? `#job-${id}` : "#cluster", title: name });
    if (id === chosen) link.ariaCurrent = "page";
    return link;
  };
  const item = (job) => {
    const running = job.state === "running";
    const words = `${stateOf(job)}${running ? ` ${percent(job.progress)}` : ""}`;
    const line = h("small", h(`i.dot.${stateOf(job)}`), `#${job.id} · ${words} · ${duration(job.seconds)}`);
    return entry(job.id, job.name, line, running && bar(job.progress));
  };
  fill(
    $("nav"),
    cluster && entry(0, "Cluster", h("small", plural(cluster.nodes.length, "node"))),
    h("h2", "Jobs"),
    jobs.length ? jobs.map(item) : h("a", h("small", "None yet")),
  );
}

function showEvents(events, when, empty) {
  const row = (event) => [
    when(event.time_s),
    chip(event.kind),
    h("span", event.node && event.kind !== "fault" && [h("b", event.node), " · "], event.text),
  ];
  fill($("events"), table(null, events.map(row).reverse(), empty));
}

function showCluster(cluster) {
  const { nodes, totals, job_counts: jobs } = cluster;
  const all = (key) => sum(nodes, (node) => node[key]);
  fill(
    $("title"),
    h("div.row", h("h1", "Cluster"), h("span.when", `up ${duration(Math.round(cluster.uptime_s))}`)),
  );
  fill(
    $("figures"),
    figure("Nodes", count(nodes.length), `${plural(all("threads"), "thread")}, ${count(totals.nodes_lost)} lost`),
    figure("Jobs running", count(jobs.running), `${count(jobs.done)} done, ${count(jobs.failed)} failed`),
    figure("Steps", count(totals.steps), `${count(totals.steps_redone)} redone`),
    figure("Memory", bytes(all("memory_bytes")), `of ${bytes(all("memory"))}`),
    figure("Sent", bytes(totals.received_bytes), `${bytes(totals.spilled_bytes)} spilled`),
    figure("Faults", count(totals.faults), `${duration(totals.check_s)} spent checking`, totals.faults),
  );
  const row = (node) => [
    Object.assign(h("b", node.name), { title: node.name }),
    chip(node.state),
    [`${node.cores.toFixed(1)} of ${node.threads}`, bar(node.cores / node.threads)],
    [`${bytes(node.memory_bytes)} of ${bytes(node.memory)}`, bar(node.memory_bytes / node.memory)],
    bytes(node.disk_bytes), bytes(node.received_bytes), count(node.vertices), count(node.faults),
    node.address,
  ];
  const head = ["Node", "State", "CPU", "Memory", "On disk", "Received", "Vertices", "Faults", "Address"];
  fill($("nodes"), table(head, nodes.map(row), "No nodes. Start one with python -m madlinq.node --join HOST:PORT."));
  showEvents(cluster.events, ago, "Nothing has happened yet.");
  const from = Math.min(-30, cluster.usage.time_s[0] ?? 0);
  const label = (time) => (time > -1 ? "now" : `−${duration(Math.round(-time))}`);
  drawUsage(cluster.usage, cluster.events, from, 0, label, true);
}

function showJob(job) {
  const [state, running] = [stateOf(job), job.state === "running"];
  const started = job.started
    ? new Date(1000 * job.started).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" })
    : ago(job.started_s);
  fill(
    $("title"),
    h(
      "div.row",
      h("h1", job.name),
      chip(state, running ? `${state} ${percent(job.progress)}` : state),
      running && job.convergence && h("span.when", job.convergence),
      h("span.when", `started ${started}`),
    ),
    state !== "done" && bar(job.progress, state),
    job.error && h(`pre.notice.${state}`, job.error),
    state === "waiting" && h("pre.notice.waiting", `Waiting: ${job.waiting}`),
  );
  const lost = job.events.filter((event) => event.kind === "lost").length;
  const extent = job.rounds > 1 ? plural(job.rounds, "round") : plural(job.timeline.length, "node");
  const cached = job.blocks_cached ? `, ${plural(job.blocks_cached, "block")} from cache` : "";
  const pending = running && !job.check_coverage;
  fill(
    $("figures"),
    figure("Time", duration(job.seconds), `${extent}, ${bytes(job.bytes_sent)} sent`),
    figure("Steps", count(job.steps), `in ${plural(job.vertices, "vertex", "vertices")}${cached}`),
    figure("Steps redone", count(job.steps_redone), `${plural(lost, "node")} lost`, job.steps_redone),
    figure("Peak node memory", bytes(job.peak_memory), `${bytes(job.bytes_spilled)} spilled`),
    figure("Check coverage", pending ? "pending" : percent(job.check_coverage), `at a cost of ${percent(job.check_cost)}`),
    figure("Faults", count(job.faults), "caught by checks", job.faults),
  );
  const total = sum(job.operations, (each) => each.busy_s) || 1;
  const row = ({ name, busy_s: busy, steps, steps_redone: again }) => {
    const colour = operationColour(job, name);
    const share = [percent(busy / total), toned(bar(busy / total), colour)];
    return [keyed(colour, name), count(steps), count(again), duration(busy), share];
  };
  const rows = byTime(job).map(row);
  fill($("operations"), table(["Operation", "Steps", "Redone", "Time", "Share"], rows, "No steps are on record."));
  const unchecked = Object.entries(job.unchecked).map(([name, share]) => `${percent(share)} of ${name}`);
  fill($("coverage"), unchecked.length > 0 && `Not under a check: ${unchecked.join(", ")}.`);
  showEvents(job.events, sinceStart, "No node came or went, and no check failed.");
  drawUsage(job.usage, job.events, 0, job.seconds || 1, sinceStart, running);
}
