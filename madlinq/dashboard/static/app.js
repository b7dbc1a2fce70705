// Where the data come from, what is chosen, and what the controls do.

const POLL_MS = 700;
const PATIENCE_MS = 10000;

const saved = JSON.parse($("saved").textContent);
const key = new URLSearchParams(location.search).get("token");
const shown = { cluster: null, job: null, grid: null, zoom: null, drag: null };

/** The job in the address; without one, the first that runs, or the longest in a report. 0 is none. */
function chosenJob(jobs) {
  const asked = Number(location.hash.match(/^#job-(\d+)$/)?.[1]);
  if (jobs.some((job) => job.id === asked)) return asked;
  if (saved) return jobs.reduce((a, b) => (a.seconds >= b.seconds ? a : b), jobs[0])?.id ?? 0;
  if (location.hash === "#cluster") return 0;
  const held = jobs.find((job) => job.id === shown.job?.id);
  const next = held?.state === "running" ? held : jobs.find((job) => job.state === "running");
  return (next ?? held ?? jobs[0])?.id ?? 0;
}

function choose(job) {
  if (job?.id !== shown.job?.id) {
    Object.assign(shown, { grid: null, zoom: null });
    $("moment").value = $("moment").max;
  }
  shown.job = job;
}

function drawPictures() {
  const { job } = shown;
  const grid = job.grids.find((each) => each.id === shown.grid) ?? mainGrid(job);
  fill($("stage"), job.grids.map((each) => Object.assign(h("option", each.name), { value: each.id })));
  $("stage").value = grid?.id;
  $("stage").hidden = $("shading").hidden = !grid;
  const share = $("moment").value / $("moment").max;
  const moment = share < 1 ? share * job.seconds : Infinity;
  fill($("moment-text"), duration(share * job.seconds));
  $("unzoom").hidden = !shown.zoom;
  $("zoom-hint").hidden = Boolean(shown.zoom);
  drawTiles(job, grid, moment, $("shading").value === "node");
  drawTimeline(job, shown.zoom ?? [0, job.seconds || 1], moment, shown.drag);
}

function draw() {
  const { cluster, job } = shown;
  if (!cluster && !job) return;
  document.body.classList.toggle("on-job", Boolean(job));
  document.body.classList.toggle("on-cluster", !job);
  showNavigation(saved ?? cluster.jobs, cluster, job?.id ?? 0);
  const progress = job?.state === "running" ? `${percent(job.progress)} ` : "";
  document.title = job ? `${progress}${job.name} – madlinq` : "madlinq";
  if (!job) return showCluster(cluster);
  showJob(job);
  drawPictures();
}

function showLink(state, words) {
  $("link").className = `chip ${state}`;
  fill($("link"), words);
  document.body.classList.toggle("stale", state === "offline");
}

async function ask(path) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

let latest = 0;

async function refresh() {
  if (saved) {
    choose(saved.find((job) => job.id === chosenJob(saved)));
    return draw();
  }
  const turn = ++latest;
  try {
    const cluster = await ask("api/status");
    // A scheduler that has restarted numbers its jobs anew.
    if (cluster.epoch !== shown.cluster?.epoch) choose(null);
    const summary = cluster.jobs.find((job) => job.id === chosenJob(cluster.jobs));
    const settled = summary && summary.id === shown.job?.id && shown.job.state !== "running";
    const job = settled ? { ...shown.job, ...summary } : summary && (await ask(`api/jobs/${summary.id}`));
    if (turn !== latest) return;
    shown.cluster = cluster;
    choose(job);
  } catch {
    return showLink("offline", "reconnecting");
  }
  const { nodes, clients } = shown.cluster;
  fill($("about"), `${location.host} · ${plural(nodes.length, "node")} · ${plural(clients, "client")}`);
  showLink("live", "live");
  draw();
}

async function poll() {
  try {
    if (!document.hidden || !shown.cluster) await refresh();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

function zoomByDragging(canvas) {
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    shown.drag = [event.offsetX, event.offsetX];
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!shown.drag) return;
    shown.drag[1] = Math.max(0, Math.min(canvas.clientWidth, event.offsetX));
    drawPictures();
  });
  canvas.addEventListener("pointerup", () => {
    const [start, end] = (shown.drag ?? [0, 0]).sort((a, b) => a - b);
    const range = [canvas.timeAt(start), canvas.timeAt(end)];
    if (end - start > 6 && range[1] - range[0] > 1e-5) shown.zoom = range;
  });
  canvas.addEventListener("lostpointercapture", () => {
    shown.drag = null;
    drawPictures();
  });
}

function setDark(dark) {
  document.documentElement.classList.toggle("dark", dark);
  draw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setDark(prefersDark.matches);
$("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
$("shading").onchange = $("moment").oninput = drawPictures;
$("stage").onchange = () => {
  shown.grid = Number($("stage").value);
  drawPictures();
};
$("unzoom").onclick = () => {
  shown.zoom = null;
  drawPictures();
};
[$("tiles"), $("timeline")].forEach(explainOnHover);
zoomByDragging($("timeline"));
addEventListener("hashchange", refresh);
addEventListener("resize", draw);
setDark(prefersDark.matches);
if (saved) {
  document.body.classList.toggle("alone", saved.length < 2);
  fill($("about"), `Report of ${plural(saved.length, "job")}`);
  showLink("saved", "saved");
  refresh();
} else {
  poll();
}
