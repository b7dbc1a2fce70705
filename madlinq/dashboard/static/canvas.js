// What the pictures share: a cleared surface, a time axis, and the tooltip.

function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colours = {};
  const colour = (name) => (colours[name] ??= style.getPropertyValue(name));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  canvas.describe = () => null;
  return {
    pen, width, height, colour,
    box(name, x, y, w, h, alpha = 1, radius = 0) {
      pen.fillStyle = colour(name);
      pen.globalAlpha = alpha;
      if (radius > 1) {
        pen.beginPath();
        pen.roundRect(x, y, w, h, radius);
        pen.fill();
      } else {
        pen.fillRect(x, y, w, h);
      }
      pen.globalAlpha = 1;
    },
    line(points, name, dashes) {
      pen.beginPath();
      points.forEach(([x, y]) => pen.lineTo(x, y));
      pen.setLineDash(dashes);
      Object.assign(pen, { strokeStyle: colour(name), lineJoin: "round", lineWidth: dashes.length ? 1 : 1.6 });
      pen.stroke();
    },
    text(words, x, y, textAlign = "left", name = "--soft", room = Infinity) {
      // Names often differ only at their ends, so the middle goes.
      let shown = words;
      for (let kept = 20; kept > 1 && pen.measureText(shown).width > room; kept--) {
        if (2 * kept < words.length) shown = `${words.slice(0, kept)}…${words.slice(-kept)}`;
      }
      Object.assign(pen, { fillStyle: colour(name), textAlign });
      pen.fillText(shown, x, y);
    },
  };
}

/** The least round number that is at least `least`. */
function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

/** Label the times from `from` to `to` along the bottom. Returns what maps a time to its x. */
function timeAxis(view, left, from, to, label, ruled) {
  const x = (time) => left + ((time - from) / (to - from)) * (view.width - left);
  const least = ((to - from) * 62) / Math.max(62, view.width - left);
  const clock = [15, 30, 60, 120, 300, 600, 1800, 3600].find((length) => length >= least);
  const step = least <= 10 ? roundUp(least) : clock ?? 3600 * roundUp(least / 3600);
  for (let n = Math.ceil(from / step); n * step <= to; n++) {
    const words = label(n * step, step);
    const half = view.pen.measureText(words).width / 2;
    if (ruled) view.box("--line", Math.round(x(n * step)), 0, 1, view.height - 18);
    view.text(words, Math.min(x(n * step), view.width - half), view.height - 6, "center");
  }
  return x;
}

/** Cover the times of which nothing is known, so that they do not pass for idle ones. */
function drawGaps(view, gaps, x, left) {
  for (const [from, to] of gaps) {
    const [start, end, floor] = [Math.max(left, x(from)), Math.min(view.width, x(to)), view.height - 19];
    if (end <= start) continue;
    view.box("--card", start, 0, end - start, floor);
    for (let at = start; at < end; at += 5) view.box("--checks", at, 0, 1, floor, 0.6);
  }
}

function sinceStart(time, step = 1) {
  if (step >= 1 || !time || (time < 1 && step < 0.1)) return duration(time);
  return `${time.toFixed(Math.ceil(-Math.log10(step) - 1e-9))} s`;
}

/** Show what `canvas.describe(x, y)` says of the point under the pointer. */
function explainOnHover(canvas) {
  const tip = $("tip");
  const show = (event) => {
    const lines = canvas.describe?.(event.offsetX, event.offsetY);
    tip.hidden = !lines;
    if (!lines) return;
    fill(tip, lines.filter(Boolean).map((line) => h("div", line)));
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(8, Math.min(event.clientX + 12, room))}px`;
    tip.style.top = `${Math.max(8, event.clientY - tip.offsetHeight - 12)}px`;
  };
  canvas.addEventListener("pointermove", show);
  canvas.addEventListener("pointerdown", show);
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
}
