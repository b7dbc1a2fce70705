// Processors, network, memory and spill over time.

const rate = (value) => `${bytes(value)}/s`;
const CHARTS = [
  { title: "CPU", column: "cores", limit: "threads", least: 1, show: (n) => n.toFixed(1), unit: " cores" },
  { title: "Network", column: "network_bytes_s", least: 1e3, show: rate },
  { title: "Memory", column: "memory_bytes", limit: "memory_limit", least: 1e3, show: bytes },
  { title: "Spill", column: "spill_bytes_s", least: 1e3, show: rate, also: "disk_bytes" },
].map((chart, place) => {
  const [canvas, reading] = [h("canvas"), h("span")];
  canvas.role = "img";
  canvas.ariaLabel = `${chart.title} over time`;
  $("usage").append(h("section", h("div.head", h("h2", chart.title), reading), canvas));
  explainOnHover(canvas);
  return { ...chart, canvas, reading, tone: series(place) };
});

function drawUsage(usage, events, gaps, from, to, label, live) {
  for (const chart of CHARTS) {
    // A brief job has no readings of its own, and a simulated one none of processors.
    const known = (column) => usage[column]?.filter((_, i) => usage[chart.column][i] !== null);
    const [times, values, limits, stored] = ["time_s", chart.column, chart.limit, chart.also].map(known);
    const peak = Math.max(0, ...values);
    const words = (i, also = stored?.[i]) =>
      chart.show(values[i]) +
      (limits ? ` of ${chart.unit ? short(limits[i]) + chart.unit : chart.show(limits[i])}` : "") +
      (also ? `, ${bytes(also)} on disk` : "");
    const ended = peak ? `peak ${words(values.indexOf(peak), Math.max(0, ...(stored ?? [])))}` : "none";
    fill(chart.reading, values.length ? (live ? words(values.length - 1) : ended) : live ? "" : "not measured");

    // A limit far above the use would flatten the curve, so it is drawn only when it is near.
    const limit = Math.max(0, ...(limits ?? []));
    const near = limit && (chart.unit || peak > limit / 4);
    const top = near && peak <= limit * 1.05 ? limit : roundUp(Math.max(peak, chart.least) / 2) * 2;
    const view = surface(chart.canvas);
    const { pen } = view;
    const floor = view.height - 20;
    const y = (value) => floor - Math.min(1.05, value / top) * (floor - 7);
    const marks = [0, top / 2, top].map((value) => [value, value ? chart.show(value) : "0"]);
    const left = 8 + Math.max(50, ...marks.map(([, text]) => pen.measureText(text).width));
    for (const [value, text] of marks) {
      view.box("--line", left, Math.round(y(value)), view.width, 1);
      view.text(text, left - 7, y(value), "right");
    }
    const x = timeAxis(view, left, from, to, label, false);
    if (!values.length) continue;

    pen.beginPath();
    pen.rect(left, 0, view.width, view.height);
    pen.clip();
    // A sample describes the interval that ends with it.
    const start = x(times[0] - Math.max(1, (times[1] ?? 0) - times[0]));
    const trace = (numbers, name, dashes) =>
      view.line([[start, y(numbers[0])], ...numbers.map((value, i) => [x(times[i]), y(value)])], name, dashes);
    if (near) trace(limits, "--soft", [3, 3]);
    trace(values, chart.tone, []);
    pen.lineTo(x(times.at(-1)), floor);
    pen.lineTo(start, floor);
    Object.assign(pen, { fillStyle: view.colour(chart.tone), globalAlpha: 0.14 });
    pen.fill();
    drawGaps(view, gaps, x, left);
    for (const event of events) {
      if (event.kind === "lost") view.box("--bad", x(event.time_s), 4, 1, floor - 4, 0.8);
    }
    chart.canvas.describe = (at) => {
      const i = times.findIndex((time) => x(time) >= at);
      return i < 0 || at < Math.max(left, start) || gaps.some(([a, b]) => x(a) < at && at < x(b)) ? null : [words(i), label(times[i])];
    };
  }
}
