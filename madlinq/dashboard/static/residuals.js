// An iteration's residual over time, against its goal.

function drawResiduals(job) {
  $("convergence").hidden = !job.residuals.length;
  if (!job.residuals.length) return;
  fill($("convergence-text"), `last reported: ${job.convergence}`);
  const points = job.residuals.filter(([, , residual]) => residual > 0);
  const powers = points.flatMap(([, , residual, goal]) => [residual, goal]).filter((n) => n > 0).map(Math.log10);
  const view = surface($("residuals"));
  if (!points.length) return;
  const low = Math.floor(Math.min(...powers) - 0.01);
  const high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
  const [left, floor] = [50, view.height - 20];
  const y = (value) => floor - ((Math.log10(value) - low) / (high - low)) * (floor - 7);
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 4)) {
    view.box("--line", left, Math.round(y(10 ** power)), view.width, 1);
    view.text(`1e${power}`, left - 7, y(10 ** power), "right");
  }
  const x = timeAxis(view, left, 0, job.seconds || 1, sinceStart, false);
  const goals = points.filter((point) => point[3] > 0);
  if (goals.length) {
    const ends = [[0, 0, 0, goals[0][3]], ...goals, [job.seconds, 0, 0, goals.at(-1)[3]]];
    view.line(ends.map(([time, , , goal]) => [x(time), y(goal)]), "--good", [4, 3]);
    view.text("goal", left + 6, y(goals[0][3]) - 9, "left", "--good");
  }
  view.line(points.map(([time, , residual]) => [x(time), y(residual)]), "--c0", []);
  for (const [time, , residual] of points.slice(points.length > 60 ? -1 : 0)) {
    view.box("--c0", x(time) - 2.5, y(residual) - 2.5, 5, 5, 1, 2.5);
  }
  $("residuals").describe = (at) => {
    const [time, iteration, residual] = points.reduce((a, b) => (Math.abs(x(a[0]) - at) < Math.abs(x(b[0]) - at) ? a : b));
    return [`Iteration ${count(iteration)}`, `Residual ${residual.toExponential(1)}`, `At ${duration(time)}`];
  };
}
