// Busy slots over the time in view, stacked in the Gantt chart's colours. A drag zooms in.

const load = {byTone: new Map(), selection: null};

// For each tone, the mean number of busy slots in each pixel's time.
function measureLoad(columns) {
  const perTime = columns / (view.to - view.from), sums = new Map();
  for (const block of run.blocks) {
    if (block.end <= view.from || block.start >= view.to || block.kind === "suspended") continue;
    const tone = KINDS[block.kind].tone ?? block.family.tone;
    if (!sums.has(tone)) sums.set(tone, new Float64Array(columns + 2));
    const changes = sums.get(tone), slots = block.lanes * block.busyShare;
    addChange(changes, Math.max((block.start - view.from) * perTime, 0), slots);
    addChange(changes, Math.min((block.end - view.from) * perTime, columns), -slots);
  }
  for (const changes of sums.values())
    for (let column = 1; column < columns; column++) changes[column] += changes[column - 1];
  const order = tone => tone.startsWith("family") ? tone : `z${tone}`;
  return new Map([...sums].sort(([a], [b]) => order(a).localeCompare(order(b))));
}

// A change within a pixel counts there in part, and in full from the next one on.
function addChange(changes, at, slots) {
  const column = Math.floor(at);
  changes[column] += slots * (column + 1 - at);
  changes[column + 1] += slots * (at - column);
}

function paintUtilization() {
  const {pen, x, width, height, plotWidth} = beginChart(byId("utilization"));
  const columns = Math.ceil(plotWidth);
  const y = slots => height - Math.min(slots / mostSlots, 1) * (height - 6);
  if (view.barsAreStale) load.byTone = measureLoad(columns);
  pen.fillStyle = colourOf("idle");
  for (const {start, end, slots} of offers) {
    const [left, right] = [start, end].map(time => clamp(x(time), view.left, width));
    pen.fillRect(left, y(slots), right - left, height - y(slots));
  }
  const stack = new Float64Array(columns);
  for (const [tone, busy] of load.byTone) {
    pen.fillStyle = colourOf(tone);
    pen.beginPath();
    for (let i = columns - 1; i >= 0; i--) pen.lineTo(view.left + i + 0.5, y(stack[i]));
    for (let i = 0; i < columns; i++) pen.lineTo(view.left + i + 0.5, y(stack[i] += busy[i]));
    pen.fill();
  }
  pen.fillStyle = colourOf("ink");
  pen.fillText("Busy slots", 2, height / 2 + 3);
  pen.fillStyle = colourOf("quiet");
  pen.textAlign = "right";
  pen.fillText(showCount(mostSlots), view.left - 8, 11);
  pen.fillText("0", view.left - 8, height - 6);
  if (load.selection) {
    const [left, right] = load.selection.map(x);
    pen.fillStyle = `${colourOf("ink")}33`;
    pen.fillRect(left, 0, right - left, height);
  }
}

function describeLoad({x, across}) {
  const time = view.from + across * (view.to - view.from);
  const busy = [...load.byTone.values()].reduce((sum, tone) => sum + tone[Math.floor(x)], 0);
  const slots = offers.find(s => s.start <= time && time <= s.end)?.slots ?? mostSlots;
  return [element("b", {}, `${+Math.abs(busy).toFixed(1)} of ${showPlural(slots, "slot")} busy`),
          quiet(`at ${showStart(time, (view.to - view.from) / 10)}; drag to zoom in`)];
}

function setUpUtilization() {
  const canvas = byId("utilization");
  const timeOf = event => view.from + clamp(placeOf(event).across, 0, 1) * (view.to - view.from);
  canvas.onpointerdown = event => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    load.selection = [timeOf(event), timeOf(event)];
  };
  canvas.onpointermove = event => {
    const place = placeOf(event);
    showTip(event, place.across >= 0 && place.across < 1 && describeLoad(place));
    if (!load.selection) return;
    load.selection[1] = timeOf(event);
    redraw({bars: false});
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    const [from, to] = load.selection?.sort((a, b) => a - b) ?? [0, 0];
    if (to - from > (view.to - view.from) / 300) showTimes(from, to);
    load.selection = null;
    redraw({bars: false});
  };
  canvas.onpointerleave = event => showTip(event, null);
  view.painters.push(paintUtilization);
}
