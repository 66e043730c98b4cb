// Paints the Gantt chart's blocks pixel by pixel, which stays quick where a hundred thousand
// canvas calls would not, and remembers which block each pixel shows.

const bars = {image: null, owners: null, roomy: []};

function packedColours() {
  const channels = tone => [1, 3, 5].map(at => parseInt(colourOf(tone).slice(at, at + 2), 16));
  const card = channels("card"), known = new Map();
  const mix = (colour, share) => new Uint32Array(new Uint8Array(
    [...colour.map((value, i) => card[i] + (value - card[i]) * share), 255]).buffer)[0];
  return tone => {
    if (!known.has(tone)) {
      const colour = channels(tone);
      known.set(tone, {full: mix(colour, 1), soft: mix(colour, 0.8), pale: mix(colour, 0.35),
                       faint: mix(colour, 0.16)});
    }
    return known.get(tone);
  };
}

// Trouble and search results are painted last and never thinner than this, so that no zoom level
// hides them.
const TROUBLE_PIXELS = 3;
const layerOf = ({kind}) => kind === "succeeded" || kind === "running" ? 0
                          : kind === "failed" ? 3 : kind === "suspended" ? 2 : 1;
const paintingOrder = [...run.blocks].sort((a, b) => layerOf(a) - layerOf(b));

function fillPixels(pixels, width, box, owner, colour, second, look) {
  const period = Math.round(7 * devicePixelRatio);
  for (let y = box.top; y < box.bottom; y++) {
    const slant = look === "hatched" ? y : 0;
    for (let x = box.left, at = y * width + x; x < box.right; x++, at++) {
      pixels[at] = !look || (x + slant) % period < period * 0.55 ? colour : second;
      bars.owners[at] = owner;
    }
  }
}

// Width and height are in device pixels.
function paintBars(width, height) {
  if (bars.image?.width !== width || bars.image.height !== height) {
    bars.image = new ImageData(width, height);
    bars.owners = new Int32Array(width * height);
  }
  const pixels = new Uint32Array(bars.image.data.buffer), shades = packedColours();
  const perTime = width / (view.to - view.from), perLane = height / (view.bottom - view.top);
  const dot = Math.ceil(devicePixelRatio), box = {left: 0, right: width, top: 0, bottom: 0};
  const setRows = (top, lanes, least) => {
    box.top = clamp(Math.round((top - view.top) * perLane), 0, height - least);
    box.bottom = clamp(Math.round((top + lanes - view.top) * perLane), box.top + least, height);
  };
  const isInRows = ({top, lanes}) => top < view.bottom && top + lanes > view.top;
  pixels.fill(shades("card").full);
  bars.owners.fill(-1);
  bars.roomy = [];
  for (const agent of run.agents.filter(isInRows)) {
    setRows(agent.top, agent.lanes, 1);
    pixels.fill(shades("idle").full, box.top * width, box.bottom * width);
  }
  const paint = (block, index, matches) => {
    const {tone = block.family.tone, look} = KINDS[block.kind];
    const standsOut = layerOf(block) > 0 || (search.isActive && matches);
    const least = Math.min(standsOut ? TROUBLE_PIXELS * dot : 1, width, height);
    box.left = clamp(Math.round((block.start - view.from) * perTime), 0, width - least);
    box.right = clamp(Math.round((block.end - view.from) * perTime), box.left + least, width);
    setRows(block.top, block.lanes, least);
    const across = box.right - box.left, down = box.bottom - box.top;
    const hasEdge = across > 4 * dot;
    if (hasEdge) box.right -= dot;
    if (perLane > 4 * dot && down > 4 * dot) box.bottom -= dot;
    if (look === "dashed") box.top = Math.max(box.bottom - 4 * dot, box.top);
    const shade = shades(tone);
    const colour = !matches ? shade.faint : !hasEdge && !look && index % 2 && tone !== "failed"
      ? shade.soft : shade.full;
    fillPixels(pixels, width, box, index, colour, matches ? shade.pale : shade.faint,
               hasEdge ? look : "");
    if (!matches || look === "dashed") return;
    if (block.isWide && hasEdge && block.start >= view.from) {
      box.right = box.left + 2 * dot;
      fillPixels(pixels, width, box, index, shades("ink").soft);
    }
    if (block.task && across > 36 * dot && down > 11 * dot) bars.roomy.push(block);
  };
  for (const matches of search.isActive ? [false, true] : [true])
    paintingOrder.forEach((block, index) => {
      if (block.end >= view.from && block.start <= view.to && isInRows(block) &&
          matches === (block.task?.matches ?? !search.isActive))
        paint(block, index, matches);
    });
}

// The block at a point of the plot, in CSS pixels, or just beside it.
function blockAt(x, y) {
  if (!bars.image) return null;
  const {width, height} = bars.image;
  for (const [right, down] of [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [-2, 0], [2, 0]]) {
    const column = Math.floor((x + right) * devicePixelRatio);
    const row = Math.floor((y + down) * devicePixelRatio);
    const isInside = column >= 0 && column < width && row >= 0 && row < height;
    if (isInside && bars.owners[row * width + column] >= 0)
      return paintingOrder[bars.owners[row * width + column]];
  }
  return null;
}
