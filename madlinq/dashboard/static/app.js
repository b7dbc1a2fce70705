// Where the data come from, what is chosen, and what the controls do.

const POLL_MS = 700;
const PATIENCE_MS = 10000;

const saved = JSON.parse($("saved").textContent);
const secret = new URLSearchParams(location.search).get("token");
const shown = { cluster: null, job: null, missing: null, grid: null, zoom: null, drag: null, heard: 0 };

/** The job in the address. Its key tells it from one that has its number after a restart. */
function askedFor() {
  const [, id, key] = location.hash.match(/^#job-(\d+)(?:-(\w+))?$/) ?? [];
  return id && { id: Number(id), key, fits: (job) => (key ? job.key === key : job.id === Number(id)) };
}

/** With no job in the address: a running one until it ends, and otherwise the latest. */
function followed(jobs) {
  const live = jobs.filter((job) => job.state === "running");
  const working = live.filter((job) => !job.waiting);
  const held = working.find((job) => job.key === shown.job?.key);
  return held ?? working[0] ?? live[0] ?? jobs[0];
}

/** A report opens on what went wrong, and otherwise on what took longest. */
function highlight(jobs) {
  const troubled = jobs.findLast((job) => job.state !== "done" || job.sequel);
  return troubled ?? jobs.reduce((a, b) => (a.seconds >= b.seconds ? a : b));
}

function choose(job, asked) {
  if (job?.key !== shown.job?.key) {
    Object.assign(shown, { grid: null, zoom: null });
    $("moment").value = $("moment").max;
  }
  Object.assign(shown, { job, missing: job ? null : asked?.id });
  if (job && asked) pin();
}

/** Stay with the job that is shown. */
function pin() {
  if (shown.job && location.hash !== linkTo(shown.job)) history.replaceState(null, "", linkTo(shown.job));
}

function drawPictures() {
  const { job } = shown;
  if (!job) return;
  const grid = job.grids.find((each) => each.id === shown.grid) ?? mainGrid(job);
  const option = (each, place) => {
    const namesakes = job.grids.slice(0, place).filter((other) => other.name === each.name).length;
    return Object.assign(h("option", namesakes ? `${each.name} (${namesakes + 1})` : each.name), { value: each.id });
  };
  fill($("stage"), job.grids.map(option));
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
  const { cluster, job, missing } = shown;
  if (!cluster && !job && !missing) return;
  document.body.dataset.view = job ? "job" : missing ? "missing" : "cluster";
  showNavigation(saved ?? cluster.jobs, cluster, job, !askedFor() && location.hash !== "#cluster");
  const progress = job && stateOf(job) === "running" ? `${percent(job.progress)} ` : "";
  document.title = job ? `${progress}${job.name} – madlinq` : "madlinq";
  if (missing) return showMissing(missing, cluster);
  if (!job) return showCluster(cluster);
  showJob(job);
  drawPictures();
}

function showLink(state, words, warning) {
  $("link").className = `chip ${state}`;
  fill($("link"), words);
  fill($("offline"), warning);
  $("offline").hidden = !warning;
  document.body.classList.toggle("stale", Boolean(warning));
}

/** What the server says, or null if it has no such thing. */
async function ask(path) {
  const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw Object.assign(new Error(path), { status: response.status });
  return response.json();
}

async function fetchJob(cluster, asked) {
  if (location.hash === "#cluster") return null;
  const summary = asked ? cluster.jobs.find(asked.fits) : followed(cluster.jobs);
  if (!summary && !(asked && cluster.unlisted)) return null;
  const job = await ask(`api/jobs/${(summary ?? asked).id}`);
  return job && (!asked || asked.fits(job)) ? job : null;
}

let latest = 0;

async function refresh() {
  const asked = askedFor();
  if (saved) {
    choose(asked ? saved.find(asked.fits) : highlight(saved), asked);
    return draw();
  }
  const turn = ++latest;
  try {
    const cluster = await ask("api/status");
    const job = await fetchJob(cluster, asked);
    if (turn !== latest || askedFor()?.id !== asked?.id) return;
    if (shown.cluster && cluster.epoch !== shown.cluster.epoch) $("restart").hidden = false;
    Object.assign(shown, { cluster, heard: Date.now() });
    choose(job, asked);
  } catch (error) {
    const why = error.status === 401 ? "The scheduler no longer takes this page's key." : "The scheduler does not answer.";
    const age = ` What you see is ${duration(Math.max(1, Math.round((Date.now() - shown.heard) / 1000)))} old.`;
    return turn === latest && showLink("offline", "reconnecting", why + (shown.heard ? age : ""));
  }
  const { nodes, clients, uptime_s: uptime } = shown.cluster;
  fill($("about"), `${location.host} · ${plural(nodes.length, "node")} · ${plural(clients, "client")}`);
  fill($("restart-time"), duration(Math.max(1, Math.round(uptime))));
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
    if (end - start <= 6 || range[1] - range[0] <= 1e-5) return;
    shown.zoom = range;
    pin();
  });
  canvas.addEventListener("lostpointercapture", () => {
    shown.drag = null;
    drawPictures();
  });
}

/** The theme that the reader chose. A browser may deny a page its storage. */
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("madlinq theme", theme);
    return localStorage.getItem("madlinq theme");
  } catch {
    return theme;
  }
}

function setTheme(chosen) {
  const theme = storedTheme(chosen) ?? (prefersDark.matches ? "dark" : "light");
  document.documentElement.classList.toggle("dark", theme === "dark");
  draw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme();
$("theme").onclick = () => setTheme(document.documentElement.classList.contains("dark") ? "light" : "dark");
$("shading").onchange = drawPictures;
$("moment").oninput = () => {
  pin();
  drawPictures();
};
$("stage").onchange = () => {
  shown.grid = Number($("stage").value);
  pin();
  drawPictures();
};
$("unzoom").onclick = () => {
  shown.zoom = null;
  drawPictures();
};
$("trace").onclick = pin;
$("dismiss").onclick = () => ($("restart").hidden = true);
[$("tiles"), $("timeline"), $("residuals")].forEach(explainOnHover);
zoomByDragging($("timeline"));
addEventListener("hashchange", refresh);
addEventListener("resize", draw);
setTheme();
if (saved) {
  document.body.classList.toggle("alone", saved.length < 2);
  fill($("about"), `Report of ${plural(saved.length, "job")}`);
  showLink("saved", "saved");
  refresh();
} else {
  poll();
}
