// The steps of a job over time: a band for each node, and in it a lane for each thread.

/** The operations, costliest first. Steps that have not ended count with their time so far. */
function byTime(job) {
  const all = new Map(job.operations.map((each) => [each.name, { ...each, unfinished: 0 }]));
  for (const { operation: name, seconds } of job.running) {
    if (!all.has(name)) all.set(name, { name, busy_s: 0, steps: 0, steps_redone: 0, unfinished: 0 });
    all.get(name).busy_s += seconds;
    all.get(name).unfinished++;
  }
  return [...all.values()].sort((a, b) => b.busy_s - a.busy_s);
}

/** The costliest operations get the calmest colours, since they cover most of the picture. */
function operationColour(operations, name) {
  const rank = operations.filter((each) => each.name !== "checks").findIndex((each) => each.name === name);
  return rank < 0 ? "--checks" : series([0, 4, 1, 3, 2, 5, 6, 7][Math.min(rank, 7)]);
}

function nodesOf(job) {
  const names = new Set([...job.timeline, ...job.running].map((each) => each.node));
  return [...names].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
}

/** A node's lanes, with each step that has not ended as a span of no steps. */
function bandOf(job, node) {
  const lanes = (job.timeline.find((band) => band.node === node)?.lanes ?? []).map((lane) => [...lane]);
  for (const { start_s: start, seconds, operation } of job.running.filter((step) => step.node === node)) {
    const free = lanes.find((lane) => !lane.at(-1).open && lane.at(-1)[1] <= start + 0.1);
    // A short one that finds no lane has ended, or soon will.
    if (!free && lanes.length && seconds < 1) continue;
    (free ?? lanes[lanes.push([]) - 1]).push(Object.assign([start, start + seconds, seconds, 0, 0, operation], { open: true }));
  }
  return { node, lanes };
}

/** `range` is the part to show, `moment` the replay's, and `drag` a selection in the making. */
function drawTimeline(job, [from, to], moment, drag) {
  const canvas = $("timeline");
  const bands = nodesOf(job).map((node) => bandOf(job, node));
  const operations = byTime(job);
  const fate = (span) => (!span.open ? "cut short" : job.state === "running" ? "running" : "unfinished");
  const lanes = sum(bands, (band) => band.lanes.length);
  const gap = bands.length > 16 ? 2 : 10;
  const least = 20 + Math.max(bands.length * 14, lanes * 3) + bands.length * gap;
  canvas.style.minHeight = `${least}px`;
  $("lanes").style.minHeight = `${Math.min(least, 640)}px`;
  const view = surface(canvas);
  const { pen } = view;
  const widest = Math.max(0, ...bands.map((band) => pen.measureText(band.node).width));
  const left = Math.ceil(Math.min(widest, view.width / 5, 150)) + 10;
  const x = timeAxis(view, left, from, to, sinceStart, true);
  const room = view.height - 20 - bands.length * gap;
  const pitch = Math.min(84, room / Math.max(1, lanes));
  const colours = new Map(operations.map(({ name }) => [name, operationColour(operations, name)]));
  const drawn = [];
  let y = gap / 2 + (room - pitch * lanes) / 2;
  drawGaps(view, job.gaps, x, left);
  for (const band of bands) {
    const tall = pitch * band.lanes.length;
    const fates = job.events.filter((event) => event.node === band.node);
    const lost = fates.some((event) => event.kind === "lost");
    view.text(band.node, left - 10, y + tall / 2, "right", lost ? "--bad" : "--soft", left - 10);
    pen.save();
    pen.beginPath();
    pen.rect(left, 0, view.width, view.height);
    pen.clip();
    view.box("--well", left, y, view.width, tall, 0.55);
    band.lanes.forEach((lane, place) => {
      const [top, thick] = [y + place * pitch, pitch - (pitch > 5 ? 1 : 0)];
      drawn.push({ node: band.node, lane, top });
      for (const span of lane) {
        const [start, end, busy, steps, again, name] = span;
        if (end < from || start > to) continue;
        const wide = x(end) - x(start);
        const w = Math.max(0.75, wide > 4 ? wide - 0.75 : wide);
        // Short steps that share a span leave its thread idle for part of it.
        const alpha = 0.35 + 0.65 * Math.min(1, busy / Math.max(end - start, 1e-9));
        view.box(colours.get(name) ?? "--checks", x(start), top, w, thick, steps ? alpha : 0.3);
        if (!steps) {
          view.box(colours.get(name), x(start), top, Math.min(w, 3), thick);
          const [words, at] = [`${name}, ${fate(span)}, ${duration(busy)}`, Math.max(left, x(start)) + 9];
          if (thick > 11 && x(end) - at > 90) view.text(words, at, top + thick / 2, "left", "--text", x(end) - at);
        }
        if (again) view.box("--bad", x(start), top + thick * 0.72, Math.max(1, wide), thick * 0.28);
      }
    });
    for (const event of fates.filter((each) => each.kind === "lost" || each.kind === "fault")) {
      const at = x(event.time_s);
      if (event.kind === "lost") {
        const back = fates.find((later) => later.kind === "joined" && later.time_s > event.time_s);
        const wide = x(back ? back.time_s : to) - at;
        view.box("--bad", at, y, wide, tall, 0.1);
        if (wide > 70 && tall > 11) view.text("node lost", at + 9, y + tall / 2, "left", "--bad");
      }
      view.box("--bad", at - 1, y - 2, 2, tall + 4);
    }
    pen.restore();
    y += tall + gap;
  }
  for (const event of job.events.filter((each) => each.kind === "restart" && each.time_s >= from)) {
    view.box("--warn", x(event.time_s) - 1, 0, 2, view.height - 18);
  }
  if (moment >= from && moment <= to) view.box("--text", x(moment), 0, 1.5, view.height - 18);
  if (drag) view.box("--accent", drag[0], 0, drag[1] - drag[0], view.height - 18, 0.2);

  const costly = operations.slice(0, 9);
  fill(
    $("timeline-key"),
    costly.map(({ name }) => keyed(colours.get(name), name)),
    job.steps_redone > 0 && keyed("--bad", "redone"),
    job.events.some((event) => event.kind === "restart") && keyed("--warn", "the scheduler restarted"),
    job.gaps.length > 0 && h("span", h("i.dot.gap"), "not on record"),
  );
  canvas.timeAt = (at) => from + (Math.max(0, at - left) / (view.width - left)) * (to - from);
  canvas.describe = (atX, atY) => {
    const row = drawn.find(({ top }) => atY >= top && atY < top + pitch);
    const span = row?.lane.find(([start, end]) => x(start) - 1 <= atX && atX <= x(end) + 1);
    if (!span) return row ? [row.node] : null;
    const [start, , busy, steps, again, name] = span;
    return [
      name,
      !steps ? `${fate(span)} after ${duration(busy)}` : `${plural(steps, "step")} in ${duration(busy)}${again ? `, ${count(again)} redone` : ""}`,
      `On ${row.node}, at ${duration(start)}`,
    ];
  };
}
