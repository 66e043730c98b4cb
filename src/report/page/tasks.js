// The task table: sorting and pages.

const PAGE_ROWS = 25;
const TROUBLE_FIRST =
  ["failed", "stale", "running", "cancelled", "skipped", "waiting", "succeeded"];

const table = {sorted: run.tasks, found: [], column: null, isDescending: false, page: 0};

const lastTail = task => task.tails.find(tail => tail.attempt === task.attempts);
const remarkOf = task => [task.reason, lastTail(task)?.lines.at(-1)].filter(Boolean).join(" | ");
// Sorts numbers in names by value, many times faster than a collator does.
const naturalKey = text => text.toLowerCase().replace(/\d+/g, digits => digits.padStart(12, "0"));
const numberColumn = (name, value, show) => (
  {name, isNumber: true, value, show: task => show(value(task))});

const COLUMNS = [
  {name: "Task", value: task => naturalKey(task.name), show: task => task.name},
  run.tasks.some(task => task.label.item) &&
    {name: "Item", value: task => naturalKey(itemOf(task)) || "\uffff", show: itemOf},
  run.defs.some(def => def.category) &&
    {name: "Category", value: task => task.def.category || "\uffff",
     show: task => shortName(task.def.category ?? "", 24)},
  {name: "State", value: task => TROUBLE_FIRST.indexOf(task.state), show: t => badge(t.state)},
  numberColumn("Tries", task => task.attempts, showCount),
  {name: "Hosts", value: task => naturalKey(hostText(task)), show: hostText},
  numberColumn("Slots", task => task.slots, slots => slots > 0 ? showCount(slots) : ""),
  numberColumn("Start", task => task.start, showStart),
  numberColumn("Time", task => task.elapsed, showTime),
  numberColumn("CPU", task => task.cpu, showTime),
  numberColumn("Memory", task => task.memory, showSize),
  {name: "Reason and output", value: task => remarkOf(task) || "\uffff", show: remarkOf},
].filter(Boolean);

function sortBy(column) {
  table.isDescending = column === table.column ? !table.isDescending : Boolean(column.isNumber);
  table.column = column;
  const values = run.tasks.map(column.value), sign = table.isDescending ? -1 : 1;
  // Tasks without the figure come last either way.
  const lacks = index => values[index] === -1;
  table.sorted = run.tasks.map(task => task.index)
    .sort((a, b) => lacks(a) - lacks(b) ||
                    (values[a] < values[b] ? -sign : values[a] > values[b] ? sign : 0))
    .map(index => run.tasks[index]);
  listMatches({isRanked: false});
}

// After a search the best matches come first, until a heading is clicked.
function listMatches({isRanked}) {
  table.found = table.sorted.filter(task => task.matches);
  if (isRanked) table.found.sort((a, b) => a.closeness - b.closeness);
  COLUMNS.forEach(({heading}) => heading.removeAttribute("aria-sort"));
  if (!isRanked)
    table.column.heading.setAttribute("aria-sort", table.isDescending ? "descending" : "ascending");
  showPage(0);
}

function rowOf(task) {
  const cells = COLUMNS.map(
    column => element("td", {className: column.isNumber ? "number" : ""}, column.show(task)));
  let opened = null;
  const row = clickable(element("tr", {}, ...cells), () => {
    opened?.remove();
    opened = opened ? null
      : element("tr", {}, element("td", {colSpan: COLUMNS.length}, describeTask(task)));
    if (!opened) return;
    row.after(opened);
    for (const node of [opened, row]) node.scrollIntoView({block: "nearest"});
  });
  return row;
}

function showPage(page) {
  const first = page * PAGE_ROWS, tasks = table.found.slice(first, first + PAGE_ROWS);
  table.page = page;
  byId("tasks").tBodies[0].replaceChildren(...tasks.map(rowOf));
  byId("shown").textContent = tasks.length === 0 ? "No task matches." :
    `${showCount(first + 1)}–${showCount(first + tasks.length)} of ` +
    showPlural(table.found.length, "task");
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + PAGE_ROWS >= table.found.length;
}

function setUpTasks() {
  for (const column of COLUMNS)
    column.heading = clickable(
      element("th", {className: column.isNumber ? "number" : ""}, column.name),
      () => sortBy(column));
  byId("tasks").tHead.append(element("tr", {}, ...COLUMNS.map(column => column.heading)));
  byId("state").append(new Option("Any state", ""),
                       ...presentStates().map(state => new Option(state.name)));
  byId("search").oninput = byId("state").onchange = () => filterTasks();
  byId("cause").onclick = () => filterTasks();
  byId("previous").onclick = () => showPage(table.page - 1);
  byId("next").onclick = () => showPage(table.page + 1);
  sortBy(COLUMNS.find(column => column.name === "State"));
}
