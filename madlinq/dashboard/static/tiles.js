// A stage's result as a grid of tiles, as it is now or as it was at an earlier moment.

const MAX_NAMED_NODES = 8;

/** The stage that has taken the most time, which is mostly the one that the job is about. */
function mainGrid(job) {
  const time = (grid) => grid.busy_s + sum(job.running, (step) => (step.grid === grid.id ? step.seconds : 0));
  return job.grids.reduce((a, b) => (a && time(a) >= time(b) ? a : b), null);
}

/** How much of a cell was done at `moment`, taking its steps as evenly spread. */
function shareOf(job, grid, place, moment) {
  const [, , first, last] = grid.cells[place] ?? [0, 0, ...(job.gaps[0] ?? [0, 0])];
  const passed = moment >= last ? 1 : Math.max(0, (moment - first) / (last - first));
  return (grid.steps[place] ? 1 - grid.left[place] / grid.steps[place] : 0) * passed;
}

function drawTiles(job, grid, moment, byNode) {
  const view = surface($("tiles"));
  if (!grid) {
    const words = job.state === "running" ? "No step has ended yet" : "No steps are on record";
    view.text(words, view.width / 2, view.height / 2, "center");
    return fill($("tiles-key"));
  }
  const [rows, cols] = grid.sides;
  const nodes = nodesOf(job);
  const aspect = Math.min(8, Math.max(1 / 8, grid.shape[1] / grid.shape[0]));
  const width = Math.min(view.width, view.height * aspect);
  const [w, tall] = [width / cols, width / aspect / rows];
  const [left, top] = [(view.width - width) / 2, (view.height - tall * rows) / 2];
  const gap = Math.min(w, tall) > 18 ? 2 : 1;
  const snap = (at) => Math.round(at * devicePixelRatio) / devicePixelRatio;
  const firstLoss = job.events.find((event) => event.kind === "lost")?.time_s ?? Infinity;
  let [finished, wanted, redone] = [0, 0, 0];
  const long = (step) => step.grid === grid.id && step.seconds >= 1 && moment >= step.start_s;
  const open = new Set(job.running.filter(long).map((step) => step.cell));
  const openWords = job.state === "running" ? "in a long step" : "left unfinished";
  grid.steps.forEach((steps, place) => {
    const [x, y] = [left + (place % cols) * w, top + Math.floor(place / cols) * tall];
    const [across, down] = [snap(x + w) - snap(x) - gap, snap(y + tall) - snap(y) - gap];
    const paint = (name, alpha) => view.box(name, snap(x), snap(y), across, down, alpha, gap);
    paint("--well", steps ? 1 : 0.3);
    const share = shareOf(job, grid, place, moment);
    const [, again, , last, node] = grid.cells[place] ?? [];
    const tone = byNode ? series(Math.max(0, nodes.indexOf(node))) : "--c0";
    if (share) paint(tone, share === 1 ? 1 : 0.1 + 0.55 * share);
    if (open.has(place)) paint("--c2", 1);
    wanted += steps > 0;
    finished += share === 1;
    if (again && (moment >= last || moment >= firstLoss)) {
      const radius = Math.min(5, Math.max(1.5, Math.min(w, tall) / 6));
      const [cx, cy] = [snap(x) + across / 2, snap(y) + down / 2];
      for (const [name, r] of [["--card", radius * 1.4], ["--bad", radius]]) {
        view.box(name, cx - r, cy - r, 2 * r, 2 * r, 1, r);
      }
      redone++;
    }
  });

  const whole = rows === grid.tiles[0] && cols === grid.tiles[1];
  const tiling = `${grid.shape.map(count).join(" × ")} in ${grid.tiles.map(count).join(" × ")} tiles`;
  fill(
    $("tiles-key"),
    h("span", whole ? tiling : `${tiling}, several to a square`),
    keyed(byNode ? "--soft" : "--c0", `${count(finished)} of ${count(wanted)} done`),
    open.size > 0 && keyed("--c2", `${count(open.size)} ${openWords}`),
    redone > 0 && keyed("--bad", `${count(redone)} with steps redone`),
    byNode && nodes.length <= MAX_NAMED_NODES && nodes.map((node, i) => keyed(series(i), node)),
  );
  $("tiles").describe = (x, y) => {
    const [i, j] = [Math.floor((y - top) / tall), Math.floor((x - left) / w)];
    if (i < 0 || j < 0 || i >= rows || j >= cols) return null;
    const range = (at, cells, tiles) => {
      const [first, end] = [at, at + 1].map((edge) => Math.ceil((edge * tiles) / cells));
      return end - first > 1 ? `${first}:${end}` : first;
    };
    const steps = grid.steps[i * cols + j];
    const [, again, , last, node] = grid.cells[i * cols + j] ?? [];
    return [
      `${whole ? "Tile" : "Tiles"} [${range(i, rows, grid.tiles[0])}, ${range(j, cols, grid.tiles[1])}]`,
      steps ? `${count(steps - grid.left[i * cols + j])} of ${plural(steps, "step")}` : "Nothing to compute",
      again && `${count(again)} redone`,
      node && `Last on ${node}, at ${duration(last)}`,
    ];
  };
}
