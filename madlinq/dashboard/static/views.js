// What the views share, the list of jobs, and the view of the cluster.

function stateOf(job) {
  if (job.state !== "running") return job.state;
  if (job.waiting) return job.begun ? "waiting" : "queued";
  return job.begun ? "running" : "starting";
}

const stateWords = (job, state = stateOf(job)) =>
  state === "running" || state === "waiting" ? `${state} ${percent(job.progress)}` : state;
const linkTo = (job) => `#job-${job.id}-${job.key}`;

function figure(name, value, note, alarm) {
  return h("div", h("dt", name), h("dd", toned(h("b", value), alarm && "--bad"), h("small", note)));
}

function showNavigation(jobs, cluster, chosen, following) {
  const entry = (key, href, current, name, ...rest) => {
    const link = Object.assign(h("a", h("div.name", name), ...rest), { href, title: name });
    link.dataset.key = key;
    if (current) link.ariaCurrent = "page";
    return link;
  };
  const item = (job) => {
    const line = h("small", h(`i.dot.${stateOf(job)}`), `#${job.id} · ${stateWords(job)} · ${duration(job.seconds)}`);
    const progress = job.state === "running" && bar(job.progress, stateOf(job));
    return entry(job.key, linkTo(job), job.key === chosen?.key, job.name, line, progress);
  };
  const onCluster = !chosen && !shown.missing;
  fill(
    $("nav"),
    cluster && entry("cluster", "#cluster", onCluster, "Cluster", h("small", plural(cluster.nodes.length, "node"))),
    cluster && entry("latest", "#latest", false, "Latest job", h("small", following ? "following it" : "follow it")),
    h("h2", "Jobs"),
    jobs.length ? jobs.map(item) : h("p.empty", "None yet"),
    cluster?.unlisted > 0 && h("p.empty", `and ${count(cluster.unlisted)} more`),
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

/** Steps under way, the longest first. `last` is a further column: its heading, and a step's cell. */
function showSteps(title, steps, [heading, cell]) {
  const row = (step) => [h("b", step.operation), step.tile, step.node, cell(step), duration(step.seconds)];
  const empty = "Steps are listed from their first heartbeat on, so brief ones mostly go unseen.";
  fill($("steps-title"), title);
  fill($("steps"), table(["Operation", "Tile", "Node", heading, "For"], steps.map(row), empty));
}

function showPublished(published) {
  const row = (each) => [
    [h("b", each.name), each.trouble && h("small", each.trouble)],
    chip(each.state), each.kind, each.shape.map(count).join(" × ") || "1", each.dtype, bytes(each.bytes),
    each.copies === null ? "–" : count(each.copies),
  ];
  $("sharing").hidden = !published.length;
  fill($("published"), table(["Name", "State", "Kind", "Shape", "Type", "Size", "Copies"], published.map(row), ""));
}

function showMissing(id, cluster) {
  const restarted = cluster?.restarted ? "This one has restarted, which empties the record. " : "";
  const why = cluster ? `A scheduler keeps 40 of the jobs that have ended. ${restarted}` : "";
  fill(
    $("title"),
    h("div.row", h("h1", cluster ? `Job #${id} is no longer on record` : `This report has no job #${id}`)),
    why && h("p.empty", `${why}To keep a job's views, save its report: job.report.save("run.html").`),
  );
}

function showCluster(cluster) {
  const { nodes, totals, job_counts: jobs, jobs_waiting: waiting } = cluster;
  const all = (key) => sum(nodes, (node) => node[key]);
  fill(
    $("title"),
    h("div.row", h("h1", "Cluster"), h("span.when", `up ${duration(Math.round(cluster.uptime_s))}`)),
  );
  const others = Object.entries({ waiting, done: jobs.done, failed: jobs.failed, cancelled: jobs.cancelled });
  const note = others.filter(([name, n]) => n || name === "done").map(([name, n]) => `${count(n)}\u00a0${name}`);
  fill(
    $("figures"),
    figure("Nodes", count(nodes.length), `${plural(all("threads"), "thread")}, ${count(totals.nodes_lost)} lost`),
    figure("Jobs running", count(jobs.running - waiting), note.join(", ")),
    figure("Steps", count(totals.steps), `${count(totals.steps_redone)} redone`),
    figure("Memory", bytes(all("memory_bytes")), `of ${bytes(all("memory"))}`),
    figure("Sent", bytes(totals.received_bytes), `${bytes(totals.spilled_bytes)} spilled`),
    figure("Faults", count(totals.faults), `${duration(totals.check_s)} spent checking`, totals.faults),
  );
  const row = (node) => [
    h("b", node.name),
    chip(node.state),
    [`${node.cores.toFixed(1)} of ${node.threads}`, bar(node.cores / node.threads)],
    [`${bytes(node.memory_bytes)} of ${bytes(node.memory)}`, bar(node.memory_bytes / node.memory)],
    bytes(node.disk_bytes), bytes(node.received_bytes), count(node.vertices), count(node.faults),
    node.address,
  ];
  const head = ["Node", "State", "CPU", "Memory", "On disk", "Received", "Vertices", "Faults", "Address"];
  fill($("nodes"), table(head, nodes.map(row), "No nodes. Start one with python -m madlinq.node --join HOST:PORT."));
  showPublished(cluster.published);
  const owner = (step) => {
    const job = cluster.jobs.find((each) => each.id === step.job);
    const link = job && Object.assign(h("a", `#${job.id} ${job.name}`), { href: linkTo(job) });
    return [link, step.abandoned && [" ", chip("abandoned")]];
  };
  $("running").hidden = false;
  showSteps("Running now", cluster.running, ["Job", owner]);
  showEvents(cluster.events, ago, "Nothing has happened yet.");
  const from = Math.min(-30, cluster.usage.time_s[0] ?? 0);
  const label = (time) => (time > -1 ? "now" : `−${duration(Math.round(-time))}`);
  drawUsage(cluster.usage, cluster.events, [], from, 0, label, true);
}
