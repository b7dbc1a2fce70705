// The words and tables of one job.

/** What a job that has not ended is doing, in a sentence. */
function activity(job) {
  const [longest, ...others] = job.running;
  if (job.waiting) return `${job.begun ? "Waiting" : "Queued"}: ${job.waiting}.`;
  if (longest?.seconds >= 1) {
    const more = others.length ? ` ${plural(others.length, "other step is", "other steps are")} running.` : "";
    return [h("b", longest.operation), ` has run for ${duration(Math.round(longest.seconds))} on ${longest.node}.${more}`];
  }
  const spans = job.timeline.flatMap((band) => band.lanes.flat()).filter(([, end]) => end > job.seconds - 1);
  const lately = new Set([...spans.map((span) => span[5]), ...job.running.map((step) => step.operation)]);
  const names = byTime(job).map(({ name }) => name).filter((name) => lately.has(name));
  if (names.length) return `In the last second it ran ${listed(names)}.`;
  return job.begun ? "No step has ended in the last second." : "No step has been seen yet.";
}

function failureNotice(job) {
  const where = job.where && h("div", `Raised in ${job.where}.`);
  const cause = job.cause && h("pre.cause", `Caused by ${job.cause}`);
  return h(`div.notice.${job.state}`, h("pre.error", job.error), where, job.line && h("pre.line", job.line), cause);
}

function showTitle(job) {
  const state = stateOf(job);
  const started = job.started
    ? new Date(1000 * job.started).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" })
    : ago(job.started_s);
  fill(
    $("title"),
    h("div.row", h("h1", job.name), chip(state, stateWords(job)), h("span.when", `started ${started}`)),
    state !== "done" && bar(job.progress, state),
    job.state === "running" && h(`p.now.${state}`, job.convergence && `At ${job.convergence}. `, activity(job)),
    job.error && failureNotice(job),
    job.sequel && h("div.notice.failed", h("div", "The command failed after this job."), h("pre.error", job.sequel)),
  );
  $("trace").hidden = !job.traceback;
  fill($("traceback"), job.traceback);
}

function showFigures(job) {
  const nodes = nodesOf(job).length;
  const extent = [nodes > 0 && plural(nodes, "node"), job.rounds > 1 && plural(job.rounds, "round")];
  const cached = job.blocks_cached ? `, ${plural(job.blocks_cached, "block")} from cache` : "";
  const restarts = job.events.filter((event) => event.kind === "restart").length;
  const troubles = [`${plural(job.nodes_lost, "node")} lost`, restarts > 0 && plural(restarts, "restart")];
  const unknown = job.state === "running" ? "pending" : "–";
  fill(
    $("figures"),
    figure("Time", duration(job.seconds), extent.filter(Boolean).join(", ") || "no step ended"),
    figure("Steps", count(job.steps), `in ${plural(job.vertices, "vertex", "vertices")}${cached}`),
    figure("Steps redone", count(job.steps_redone), troubles.filter(Boolean).join(", "), job.steps_redone),
    figure("Check coverage", job.coverage_known ? percent(job.check_coverage) : unknown, `at a cost of ${percent(job.check_cost)}`),
    figure("Faults", count(job.faults), "caught by checks", job.faults),
    figure("Fullest node, all jobs", job.peak_memory ? bytes(job.peak_memory) : "–", `${bytes(job.bytes_spilled)} spilled`),
  );
  const company = listed(job.company.map((name) => `“${name}”`));
  const beside = company ? ` They include ${company}, which ran at the same time.` : "";
  fill($("whose"), `CPU, memory, spill and the ${bytes(job.bytes_sent)} sent are the whole cluster's.${beside}`);
}

function showOperations(job) {
  const operations = byTime(job);
  const total = sum(operations, (each) => each.busy_s) || 1;
  const row = ({ name, busy_s: busy, steps, steps_redone: again, unfinished }) => {
    const colour = operationColour(operations, name);
    const share = [percent(busy / total), toned(bar(busy / total), colour)];
    const open = unfinished ? ` + ${count(unfinished)} ${job.state === "running" ? "running" : "unfinished"}` : "";
    return [keyed(colour, name), count(steps) + open, count(again), duration(busy), share];
  };
  fill($("operations"), table(["Operation", "Steps", "Redone", "Time", "Share"], operations.map(row), "No steps are on record."));
  const unchecked = Object.entries(job.unchecked).map(([name, share]) => `${percent(share)} of ${name}`);
  const unrecorded = job.steps - sum(job.operations, (each) => (each.name === "checks" ? 0 : each.steps));
  fill(
    $("coverage"),
    job.gaps.length > 0 && unrecorded > 0 && `${plural(unrecorded, "more step")} ran in the time that is not on record. `,
    unchecked.length > 0 && `Not under a check: ${unchecked.join(", ")}.`,
  );
}

function showJob(job) {
  const running = job.state === "running";
  showTitle(job);
  showFigures(job);
  showOperations(job);
  $("running").hidden = !running && !job.running.length;
  const title = running ? (saved ? "Running when this was saved" : "Running now") : "Unfinished when the job ended";
  showSteps(title, job.running, ["Stage", (step) => step.stage]);
  showEvents(job.events, sinceStart, "No node came or went, and no check failed.");
  drawResiduals(job);
  drawUsage(job.usage, job.events, job.gaps, 0, job.seconds || 1, sinceStart, running);
}
