// The mouse, touch and keys on the Gantt chart.

const ZOOM_STEP = 1.6;

// Where an event is in the plot: in pixels, and as fractions of the plot's size.
function placeOf(event) {
  const box = event.currentTarget.getBoundingClientRect();
  const x = event.clientX - box.left - view.left, y = event.clientY - box.top - AXIS_HEIGHT;
  return {x, y, across: x / (box.width - view.left), down: y / (box.height - AXIS_HEIGHT)};
}

// By fractions of what is shown.
function pan(across, down) {
  const time = across * (view.to - view.from), lanes = down * (view.bottom - view.top);
  showTimes(view.from + time, view.to + time);
  showLanes(view.top + lanes, view.bottom + lanes);
}

function rowNameAt({x, down}) {
  const lane = view.top + down * (view.bottom - view.top);
  const column = gantt.columns.find(({left, width}) => x + view.left < left + width);
  return down >= 0 ? column?.rows.find(row => row.top <= lane && lane < row.bottom) : null;
}

function hover(event, place) {
  const block = place && place.x >= 0 ? blockAt(place.x, place.y) : null;
  const row = place && rowNameAt(place);
  showTip(event, block ? describeBlock(block) : row && [row.name]);
  event.currentTarget.style.cursor = block?.task || row ? "pointer" : "";
  if (view.hovered !== (block?.task ?? null)) redraw({bars: false});
  view.hovered = block?.task ?? null;
}

function click(event) {
  const place = placeOf(event), row = rowNameAt(place);
  if (!row) pickTask(blockAt(place.x, place.y)?.task ?? null, event.clientX);
  else if (Math.abs(view.top - row.top) + Math.abs(view.bottom - row.bottom) < 1e-6)
    showLanes(0, run.rows.height);
  else showLanes(row.top, row.bottom);
}

// The wheel alone scrolls the page, unless the chart has been clicked, which a frame shows.
function turnWheel(event) {
  const place = placeOf(event), unit = event.deltaMode === 0 ? 1 : 30;
  const factor = Math.exp(clamp(event.deltaY * unit, -200, 200) / 250);
  if (event.altKey) zoomLanes(factor, clamp(place.down, 0, 1));
  else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
    pan((event.deltaX || event.deltaY) * unit / 1000, 0);
  else if (event.ctrlKey || event.metaKey || document.activeElement === event.currentTarget)
    zoomTimes(factor, clamp(place.across, 0, 1));
  else return;
  event.preventDefault();
  hover(event, null);
}

const KEYS = new Map([
  ["+", () => zoomTimes(1 / ZOOM_STEP)], ["=", () => zoomTimes(1 / ZOOM_STEP)],
  ["-", () => zoomTimes(ZOOM_STEP)], ["0", showEverything],
  ["ArrowLeft", () => pan(-0.2, 0)], ["ArrowRight", () => pan(0.2, 0)],
  ["ArrowUp", () => pan(0, -0.2)], ["ArrowDown", () => pan(0, 0.2)],
  ["Escape", () => pickTask(null)], ["/", () => byId("search").focus()]]);

// Up and down scroll the page, unless the chart is in sight and has more rows that way.
function scrollsPage(name) {
  const {top, bottom} = byId("gantt").getBoundingClientRect(), middle = (top + bottom) / 2;
  const hiddenLanes = {ArrowUp: view.top, ArrowDown: run.rows.height - view.bottom}[name];
  return hiddenLanes !== undefined && (hiddenLanes < 1e-6 || middle < 0 || middle > innerHeight);
}

function pressKey(event) {
  const isTyping = event.target.matches("#search, select");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!KEYS.has(event.key) || scrollsPage(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
}

function setUpGestures() {
  const canvas = byId("gantt");
  let grip = null, hasDragged = false;
  canvas.onpointerdown = event => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    grip = placeOf(event);
    hasDragged = false;
  };
  canvas.onpointermove = event => {
    const place = placeOf(event);
    hasDragged ||= grip !== null && Math.hypot(place.x - grip.x, place.y - grip.y) > 3;
    if (grip && hasDragged) {
      pan(grip.across - place.across, grip.down - place.down);
      grip = place;
    }
    hover(event, grip ? null : place);
  };
  canvas.onpointerup = event => {
    if (grip && !hasDragged) click(event);
    grip = null;
  };
  canvas.onpointercancel = () => { grip = null; };
  canvas.onpointerleave = event => {
    hover(event, null);
    canvas.blur();
  };
  canvas.ondblclick = event => {
    if (placeOf(event).x >= 0) zoomTimes(1 / ZOOM_STEP ** 2, placeOf(event).across);
  };
  canvas.addEventListener("wheel", turnWheel, {passive: false});
  addEventListener("keydown", pressKey);
  byId("zoom-in").onclick = KEYS.get("+");
  byId("zoom-out").onclick = KEYS.get("-");
  byId("zoom-reset").onclick = showEverything;
  byId("show-path").onchange = () => redraw({bars: false});
}
