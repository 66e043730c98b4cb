// The part of the run that the two charts show, and what they share to draw it.

const view = {
  from: 0, to: run.end,                // time
  top: 0, bottom: run.rows.height,     // lanes
  left: 0,                             // where the plots begin, in pixels
  hovered: null, picked: null,         // tasks
  painters: [], isDue: false, barsAreStale: true,
};

function redraw({bars = true} = {}) {
  view.barsAreStale ||= bars;
  if (view.isDue) return;
  view.isDue = true;
  requestAnimationFrame(() => {
    view.isDue = false;
    for (const paint of view.painters) paint();
    view.barsAreStale = false;
  });
}

function fitted(from, to, shortest, longest) {
  const length = clamp(to - from, shortest, longest);
  const start = clamp((from + to - length) / 2, 0, longest - length);
  return [start, start + length];
}

function showTimes(from, to) {
  [view.from, view.to] = fitted(from, to, 100, run.end);
  redraw();
}

function showLanes(top, bottom) {
  [view.top, view.bottom] = fitted(top, bottom, 1, run.rows.height);
  redraw();
}

// The place `at`, a fraction of the range, stays where it is.
function scaled(from, to, factor, at) {
  const pivot = from + (to - from) * at;
  return [pivot - (pivot - from) * factor, pivot + (to - pivot) * factor];
}

const zoomTimes = (factor, at = 0.5) => showTimes(...scaled(view.from, view.to, factor, at));
const zoomLanes = (factor, at = 0.5) => showLanes(...scaled(view.top, view.bottom, factor, at));

function showEverything() {
  showTimes(0, run.end);
  showLanes(0, run.rows.height);
}

const colourOf = tone =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${tone}`).trim();

// Clears a canvas, and gives its context with the scale from time to pixels.
function beginChart(canvas) {
  const {clientWidth: width, clientHeight: height} = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const plotWidth = Math.max(width - view.left, 1);
  const x = time => view.left + (time - view.from) / (view.to - view.from) * plotWidth;
  return {pen, width, height, plotWidth, x};
}

function strokeLine(pen, ...points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

// Shortens the text to `width`, and leaves it out if hardly anything would remain.
function fillFitting(pen, text, x, y, width, hasHalo = false) {
  const full = pen.measureText(text).width;
  const letters = Math.floor(text.length * width / full) - 1;
  if (full > width && letters < 5) return;
  const shown = full > width ? shortened(text, letters) : text;
  if (hasHalo) pen.strokeText(shown, x, y, width);
  pen.fillText(shown, x, y, width);
}
