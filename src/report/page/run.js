// The run as objects, from the rows that html_data.c writes.

// Stacks the agents' lanes by group and host. Positions count in lanes, from the top.
function arrangeAgents(agents) {
  const inOrder = new Intl.Collator("en", {numeric: true}).compare;
  const byName = (a, b) => a === b ? 0 : inOrder(a, b) || (a < b ? -1 : 1);
  const sorted = [...agents].sort(
    (a, b) => byName(a.group, b.group) || byName(a.host, b.host) || a.rank - b.rank);
  const gap = agents.reduce((sum, agent) => sum + agent.lanes, 0) / (agents.length || 1) / 16;
  const groups = [], hosts = [], ranks = [];
  let bottom = 0;
  sorted.forEach((agent, index) => {
    const newGroup = agent.group !== sorted[index - 1]?.group;
    const newHost = newGroup || agent.host !== sorted[index - 1].host;
    const top = agent.top = index === 0 ? 0 : bottom + gap * (newGroup ? 6 : newHost ? 2 : 1);
    bottom = top + agent.lanes;
    if (newGroup) groups.push({name: agent.group, top});
    if (newHost) hosts.push({name: agent.host, top});
    ranks.push({name: `rank ${agent.rank}`, top});
    for (const level of [groups, hosts, ranks]) level.at(-1).bottom = bottom;
  });
  return {groups, hosts, ranks, height: Math.max(bottom, 1)};
}

const NO_LABEL = {values: []};
const NO_REQUEST = {estimate: -1, limit: -1, memory: -1};

function readTasks(data, defs, states) {
  const requests = data.requests.map(
    ([estimate, limit = -1, memory = -1]) => ({estimate, limit, memory}));
  return data.tasks.map((row, index) => {
    const [defRow, number, state, request, attempts, slots, start = -1, elapsed = -1,
           exitCode = -1, cpu = -1, memory = -1, reason, signal = -1] = row;
    const def = defs[defRow] ?? defs.at(-1);
    const task = {
      index, def, number, name: def.isArray ? `${def.name}.${number}` : def.name,
      state: states[state].name, attempts, slots, start, exitCode, signal, cpu, memory,
      elapsed: states[state].name === "running" ? data.end - start : elapsed,
      request: requests[request] ?? NO_REQUEST, reason: data.texts[reason] ?? "",
      label: NO_LABEL, tails: [], blocks: [], matches: true};
    def.family.tasks.push(task);
    return task;
  });
}

// A label holds for all tasks up to the next one's. See html_labels.h.
function readLabels(data, tasks) {
  data.labels.forEach(([first, ...ids], place) => {
    const [item, command, ...values] = ids.map(id => data.texts[id]);
    const label = {item, command, values}, end = data.labels[place + 1]?.[0] ?? tasks.length;
    for (let index = first; index < end; index++) tasks[index].label = label;
  });
}

function fillPattern(task, pattern = "") {
  const [start, ...marked] = pattern.split("\x01");
  const valueOf = mark => mark === "A" ? task.number : task.label.values[mark.charCodeAt(0) - 66];
  return start + marked.map(part => valueOf(part[0]) + part.slice(1)).join("");
}

const itemOf = task => fillPattern(task, task.label.item);
const commandOf = task => fillPattern(task, task.label.command);
const titleOf = task =>
  task.label.item ? `${task.name} (${shortened(itemOf(task), 100)})` : task.name;
const briefTitleOf = ({name, label: {values}}) =>
  shortName(name, 28) + (values.length > 0 ? ` (${shortened(values.join(" "), 24)})` : "");

function readTails(data, tasks) {
  for (const [row, attempt, stream, line] of data.tails) {
    const {tails} = tasks[row];
    if (tails.at(-1)?.attempt !== attempt)
      tails.push({attempt, stream: ["stdout", "stderr"][stream], lines: []});
    tails.at(-1).lines.push(data.texts[line]);
  }
  for (const {tails} of tasks) tails.sort((a, b) => b.attempt - a.attempt);
}

// A block without a task is a band: `count` attempts of tasks that the page does not list.
function readBlocks(data, agents, defs, tasks) {
  const kinds = data.kinds.map(([name]) => data.texts[name]);
  const blockOf = ([agent, lane, lanes, kind, start, length], task, family) => ({
    agent: agents[agent], top: agents[agent].top + lane, lanes, kind: kinds[kind],
    start, end: start + length, task, family,
    attempt: 0, reason: "", count: 1, busyShare: 1, isWide: false});
  const blocks = data.bands.map(row => {
    const [length, def, count, busy] = row.slice(5);
    return Object.assign(blockOf(row, null, defs[def]?.family ?? UNLISTED),
                         {count, busyShare: length > 0 ? busy / length : 1});
  });
  for (const row of data.blocks) {
    const task = tasks[row[6]], block = blockOf(row, task, task.def.family);
    block.attempt = row[7];
    if (task.state === "stale" && block.kind === "succeeded") block.kind = "stale";
    block.reason = data.texts[row[8]] ?? "";
    const before = task.blocks.at(-1);
    if (before?.attempt === block.attempt && (before.isWide || before.agent !== block.agent))
      before.isWide = block.isWide = true;
    task.blocks.push(block);
    blocks.push(block);
  }
  for (const block of blocks)
    block.family.work += (block.end - block.start) * block.lanes * block.busyShare;
  return blocks;
}

function readRun(data) {
  const text = id => data.texts[id] ?? "";
  const states = data.states.map(([name, count]) => ({name: text(name), count}));
  const agents = data.agents.map(([group, host, rank, slots, lanes]) => (
    {group: text(group), host: text(host), rank, slots, lanes, top: 0}));
  const rows = arrangeAgents(agents);
  const defs = data.defs.map(([name, isArray, category, after]) => (
    {name: text(name), isArray, category: text(category), after: text(after)}));
  defs.push({name: "(name lost)", isArray: true});
  const families = gatherFamilies(defs);
  const tasks = readTasks(data, defs, states);
  readLabels(data, tasks);
  readTails(data, tasks);
  const blocks = readBlocks(data, agents, defs, tasks);
  giveTones(families);
  return {
    ...data, states, agents, rows, defs, tasks, blocks, families,
    name: text(data.name), source: text(data.source), stopReason: text(data.stopReason),
    end: Math.max(data.end, 1000),
    sessions: data.sessions.map(([number, slots, start, end]) => ({number, slots, start, end})),
    jobs: data.jobs.map(([number, hosts, slots, beganAt, start, end, busy, finished, how, id]) => (
      {number, hosts, slots, beganAt, start, end, busy, finished,
       outcome: text(how).replace("_", " "), batchId: text(id)})),
    notes: data.notes.map(([time, note]) => ({time, text: text(note)})),
    path: data.path.map(([task, ready, end, ran]) => ({task: tasks[task], ready, end, ran}))};
}

const run = readRun(JSON.parse(byId("data").textContent));

// The slots that there were, as spans that do not overlap. Jobs come and go within a session.
function measureOffers() {
  const changes = run.jobs
    .flatMap(({start, end, slots}) => [[start, slots], [end, -slots]]).sort((a, b) => a[0] - b[0]);
  const offers = run.sessions.filter(session => !(session.end > changes[0]?.[0]));
  let slots = 0;
  changes.forEach(([start, change], place) => {
    slots += change;
    const end = changes[place + 1]?.[0];
    if (slots > 0 && end > start) offers.push({start, end, slots});
  });
  return offers;
}

const offers = measureOffers();
const mostSlots = offers.reduce((most, offer) => Math.max(most, offer.slots), 1);

function agentsOf(task, attempt = task.attempts) {
  return [...new Set(task.blocks.filter(b => b.attempt === attempt).map(b => b.agent))];
}

const hostsOf = agents => [...new Set(agents.map(agent => agent.host))];

// The time that its last attempt worked, without suspensions.
function workedTime(task) {
  if (!task.blocks.some(block => block.kind === "suspended")) return task.elapsed;
  const paused = new Map(task.blocks
    .filter(block => block.kind === "suspended" && block.attempt === task.attempts)
    .map(block => [block.start, block.end - block.start]));
  return [...paused.values()].reduce((rest, pause) => rest - pause, task.elapsed);
}
