// The Gantt chart around its bars: the axis, the rows' names, labels and outlines.

const AXIS_HEIGHT = 22;
const gantt = {columns: []}; // of names: groups, hosts and ranks

function setUpGantt() {
  const canvas = byId("gantt"), {groups, hosts, ranks, height} = run.rows;
  canvas.style.height = `${AXIS_HEIGHT + Math.round(clamp(height * 24, 60, 440))}px`;
  const {pen} = beginChart(canvas);
  for (const rows of [groups, hosts, ranks]) {
    const longest = rows.reduce((most, row) => row.name.length > most.length ? row.name : most, "");
    const width = Math.ceil(clamp(pen.measureText(longest).width + 18, 30, 130));
    gantt.columns.push({rows, left: view.left, width});
    view.left += width;
  }
  view.painters.push(paintGantt);
}

function tickStep(plotWidth) {
  const least = (view.to - view.from) / plotWidth * 110;
  const power = value => 10 ** Math.floor(Math.log10(value)), day = 86400e6;
  const clockSteps = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
  const unit = least > 43200e6 ? day * power(Math.max(least / day, 1)) : power(least);
  const steps = least > 10e6 && least <= 43200e6 ? clockSteps.map(seconds => seconds * 1e6)
                                                 : [1, 2, 5, 10].map(factor => factor * unit);
  return steps.find(step => step >= least);
}

function paintAxis({pen, x, width, plotWidth}) {
  const step = tickStep(plotWidth);
  pen.fillStyle = pen.strokeStyle = colourOf("quiet");
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    const at = Math.round(x(tick * step)) + 0.5, label = showMoment(tick * step);
    strokeLine(pen, [at, AXIS_HEIGHT - 14], [at, AXIS_HEIGHT - 2]);
    if (at + 4 + pen.measureText(label).width < width) pen.fillText(label, at + 4, 12);
  }
}

// Where rows are too thin for a name each, only some are named.
function paintRowNames({pen, y, height}) {
  const [ink, faint, line] = ["ink", "quiet", "line"].map(colourOf);
  for (const {rows, left, width} of gantt.columns) {
    let free = AXIS_HEIGHT;
    for (const row of rows) {
      const top = Math.max(y(row.top), AXIS_HEIGHT), bottom = Math.min(y(row.bottom), height);
      const middle = (top + bottom) / 2;
      if (bottom <= top) continue;
      pen.fillStyle = line;
      pen.fillRect(left + width - 6, top, 2, bottom - top);
      if (middle - 5 < free || middle + 5 > height) continue;
      pen.fillStyle = rows === run.rows.hosts ? ink : faint;
      fillFitting(pen, row.name, left + 2, middle, width - 10);
      free = middle + 7;
    }
  }
}

// A block's rectangle, cut to just outside the plot.
function rectangleOf({x, y, width, height}, block) {
  const left = clamp(x(block.start), view.left - 4, width + 4);
  const top = clamp(y(block.top), AXIS_HEIGHT - 4, height + 4);
  return [left, top, clamp(x(block.end), left, width + 4) - left,
          clamp(y(block.top + block.lanes), top, height + 4) - top];
}

function paintLabels(chart) {
  const ink = colourOf("ink");
  Object.assign(chart.pen, {strokeStyle: colourOf("card"), lineWidth: 3, lineJoin: "round"});
  for (const block of bars.roomy) {
    const [left, top, width, height] = rectangleOf(chart, block);
    const from = Math.max(left, view.left) + 5;
    const room = left + width - from - 3, title = titleOf(block.task);
    const name = chart.pen.measureText(title).width <= room ? title : briefTitleOf(block.task);
    const isHatched = KINDS[block.kind].look === "hatched";
    chart.pen.fillStyle = isHatched ? ink : block.kind === "failed" ? "#ffffff" : "#0d1526";
    fillFitting(chart.pen, name, from, top + height / 2, room, isHatched);
  }
}

function outline(chart, task, colour, lineWidth) {
  Object.assign(chart.pen, {strokeStyle: colour, lineWidth});
  for (const block of task.blocks)
    if (block.kind !== "suspended" && block.end >= view.from && block.start <= view.to)
      chart.pen.strokeRect(...rectangleOf(chart, block));
}

function paintPath(chart) {
  const {pen, x, y} = chart, ink = colourOf("ink");
  const steps = run.path.filter((step, index) => step.task.blocks.length > 0 &&
    step.ready <= view.to && (run.path[index + 1] ?? step).end >= view.from);
  if (steps.length > chart.plotWidth / 2) return; // it would only blacken the chart
  const point = (block, time) => [x(time), y(block.top + block.lanes / 2)];
  steps.forEach(({task}, index) => {
    outline(chart, task, ink, 1.5);
    if (index === 0) return;
    const before = steps[index - 1].task.blocks.at(-1), first = task.blocks[0];
    const [fromX, fromY] = point(before, before.end), [toX, toY] = point(first, first.start);
    const near = at => clamp(at, -10, chart.width + 10);
    pen.lineWidth = 1;
    pen.setLineDash([3, 3]);
    strokeLine(pen, [near(fromX), fromY], [near(fromX), toY], [near(toX), toY]);
    pen.setLineDash([]);
  });
}

function paintEvents({pen, x, height}) {
  const first = Math.min(...run.sessions.map(session => session.number));
  const events = [
    ...run.sessions.filter(s => s.number > first).map(s => [s.start, "accent", "resumed"]),
    ...run.notes.map(note => [note.time, "preempted", ""])];
  pen.lineWidth = 1.5;
  for (const [time, tone, label] of events) {
    if (time < view.from || time > view.to) continue;
    pen.fillStyle = pen.strokeStyle = colourOf(tone);
    strokeLine(pen, [x(time), AXIS_HEIGHT], [x(time), height]);
    if (!label) continue;
    pen.fillRect(x(time), height - 15, pen.measureText(label).width + 8, 15);
    pen.fillStyle = colourOf("card");
    pen.fillText(label, x(time) + 4, height - 7);
  }
}

function paintGantt() {
  const chart = beginChart(byId("gantt")), {pen, plotWidth} = chart;
  const plotHeight = chart.height - AXIS_HEIGHT;
  const inDevicePixels = length => Math.max(Math.round(length * devicePixelRatio), 1);
  chart.y = lane => AXIS_HEIGHT + (lane - view.top) / (view.bottom - view.top) * plotHeight;
  if (view.barsAreStale) paintBars(inDevicePixels(plotWidth), inDevicePixels(plotHeight));
  pen.putImageData(bars.image, inDevicePixels(view.left), inDevicePixels(AXIS_HEIGHT));
  paintAxis(chart);
  paintRowNames(chart);
  pen.beginPath();
  pen.rect(view.left - 1, AXIS_HEIGHT - 1, plotWidth + 1, plotHeight + 1);
  pen.clip();
  paintLabels(chart);
  if (byId("show-path").checked) paintPath(chart);
  paintEvents(chart);
  for (const task of [view.picked, view.hovered].filter(Boolean)) {
    outline(chart, task, colourOf("card"), 5);
    outline(chart, task, colourOf("ink"), 2.5);
  }
  if (run.blocks.length === 0) {
    pen.fillStyle = colourOf("quiet");
    pen.fillText("No task has started.", view.left + 12, AXIS_HEIGHT + plotHeight / 2);
  }
  byId("range").textContent =
    `Showing ${showTime(view.to - view.from)} from ${showStart(view.from, view.to - view.from)}`;
}
