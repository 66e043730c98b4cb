// What the page says about one task: in the tooltip, under the chart and in the table.

// How each kind of block looks. Without a tone, it has its family's.
const KINDS = {
  succeeded: {label: "succeeded"},
  running: {label: "running", look: "hatched"},
  stale: {label: "stale", tone: "stale", look: "hatched"},
  failed: {label: "failed", tone: "failed", look: ""},
  retried: {label: "failed attempt", tone: "failed", look: "hatched"},
  lost: {label: "lost with its agent", tone: "skipped", look: "hatched"},
  preempted: {label: "checkpointed", tone: "preempted", look: "hatched"},
  suspended: {label: "suspended", tone: "preempted", look: "dashed"},
  interrupted: {label: "interrupted", tone: "waiting", look: "hatched"},
  cancelled: {label: "cancelled", tone: "cancelled", look: "hatched"},
};

function facts(pairs) {
  return element("dl", {}, ...pairs.filter(([, value]) => value).flatMap(
    ([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

function showPlaces(agents) {
  if (agents.length === 0) return "";
  return `${showList(hostsOf(agents), 4)} (${agents.length > 1 ? "ranks" : "rank"} ` +
         `${showList(agents.map(agent => agent.rank), 8)})`;
}

const showSpan = (start, end) => `${showTime(end - start)}, from ${showStart(start, end - start)}`;

function usageFacts(task) {
  const {estimate, limit, memory} = task.request, worked = workedTime(task);
  const join = (...parts) => parts.filter(Boolean).join(", ");
  return [
    ["CPU", join(task.cpu >= 0 && worked > 0 && `${(task.cpu / worked).toFixed(2)} cores used`,
                 task.slots > 0 && showPlural(task.slots, "slot"))],
    ["Memory", join(task.memory >= 0 && `${showSize(task.memory)} at the peak`,
                    memory >= 0 && `${showSize(memory)} requested`)],
    ["Planned", join(estimate >= 0 && `estimate ${showTime(estimate)}`,
                     limit >= 0 && `limit ${showTime(limit)}`)]];
}

function describeBlock(block) {
  const {task, kind} = block;
  const title = task ? titleOf(task)
                     : `${showPlural(block.count, "attempt")} of ${block.family.name}`;
  return [
    element("b", {}, title), " ", badge(KINDS[kind].label, KINDS[kind].tone ?? kind),
    facts([
      ["Category", task?.def.category],
      ["Time", showSpan(block.start, block.end)],
      ["Where", showPlaces(task ? agentsOf(task, block.attempt) : [block.agent])],
      ["Attempt", task?.attempts > 1 && `${block.attempt} of ${task.attempts}`],
      ...(task?.attempts === block.attempt ? usageFacts(task) : []),
      ["Reason", block.reason]])];
}

function showTip(event, content) {
  const tip = byId("tip");
  tip.hidden = !content;
  if (!content) return;
  tip.replaceChildren(...content);
  tip.style.left = tip.style.top = 0; // so that it is measured unsqueezed
  const beside = (at, size, room) => Math.max(at + size + 28 < room ? at + 14 : at - size - 14, 0);
  const left = beside(event.clientX, tip.offsetWidth, innerWidth);
  const top = beside(event.clientY, tip.offsetHeight, innerHeight);
  Object.assign(tip.style, {left: `${left}px`, top: `${top}px`});
}

const MOST_STRETCHES = 20;

// One block for each stretch of time, however many agents it had.
const stretchesOf = task => task.blocks.filter((block, index, all) =>
  block.start !== all[index - 1]?.start || block.attempt !== all[index - 1].attempt);

function attemptFacts(task) {
  return stretchesOf(task).slice(-MOST_STRETCHES).map(block => [
    `Attempt ${block.attempt}`,
    `${showSpan(block.start, block.end)}, on ${showPlaces(agentsOf(task, block.attempt))}` +
    (block.kind === "suspended" ? ": suspended" : block.reason && `: ${block.reason}`)]);
}

function textBox(caption, text, className = "") {
  return element("div", {}, quiet(caption), element("pre", {className}, text));
}

function describeTexts(task) {
  const command = commandOf(task);
  return [
    command ? textBox("Command", command, "command") : null,
    ...task.tails.map(({attempt, stream, lines}) => textBox(
      `End of ${stream}${task.attempts > 1 ? `, attempt ${attempt}` : ""}`, lines.join("\n"),
      "output"))];
}

function describeTask(task) {
  const ending = task.signal >= 0 ? `signal ${task.signal}`
               : task.exitCode >= 0 && `exit code ${task.exitCode}`;
  const button = (text, onclick) => element("button", {onclick}, text);
  const skipped = skippedBy(task), texts = describeTexts(task).filter(Boolean);
  return element(
    "div", {className: "details"},
    element("div", {}, element("b", {}, task.name), " ", badge(task.state),
            facts([["Item", itemOf(task)], ["Category", task.def.category],
                   ...attemptFacts(task), ...usageFacts(task),
                   task.reason ? ["Reason", task.reason] : ["Ended with", ending],
                   ["Goes back to", showList(causesOf(task).map(titleOf), 10)],
                   ["Skipped for it", showSkipped(skipped)]]),
            task.blocks.length > 0 ? button("Zoom to it", () => revealTask(task)) : null,
            skipped.length > 0 ? button("List the skipped", () => listSkipped(task)) : null),
    texts.length > 0 ? element("div", {}, ...texts) : null);
}

// The details float in a corner of the window, away from `x`, the place of the task's bar.
function pickTask(task, x = 0) {
  const close = element("button", {id: "close", title: "Close (Esc)", ariaLabel: "Close",
                                   onclick: () => pickTask(null)}, "×");
  view.picked = task;
  byId("picked").className = x > innerWidth / 2 ? "left" : "right";
  byId("picked").replaceChildren(...(task ? [close, describeTask(task)] : []));
  redraw({bars: false});
}

function revealTask(task) {
  if (task.blocks.length === 0) {
    pickTask(task);
    return;
  }
  const around = (from, to, margin) => [from - margin, to + margin];
  const start = task.blocks[0].start, end = task.blocks.at(-1).end;
  const top = task.blocks.reduce((least, block) => Math.min(least, block.top), Infinity);
  const bottom = task.blocks.reduce((most, block) => Math.max(most, block.top + block.lanes), 0);
  showTimes(...around(start, end, end - start));
  showLanes(...around(top, bottom, 16));
  pickTask(task, ((start + end) / 2 - view.from) / (view.to - view.from) * innerWidth + view.left);
  byId("gantt").scrollIntoView({block: "nearest"});
}
