// Finds the tasks that the table lists. The chart dims the others.

const search = {isActive: false};

const hostText = task => task.hostText ??= hostsOf(agentsOf(task)).join(", ");

const ownText = task => task.ownText ??= `${task.name}\n${itemOf(task)}`.toLowerCase();
const otherText = task => task.otherText ??= [
  task.def.category, task.state, hostText(task), task.reason,
  ...task.tails.flatMap(tail => tail.lines)].join("\n").toLowerCase();

// Commands are not kept once they are filled in, since all of them together can be huge.
function holdsAll(task, words) {
  const rest = words.filter(word => !(ownText(task).includes(word) ||
                                      otherText(task).includes(word)));
  const command = rest.length > 0 ? commandOf(task).toLowerCase() : "";
  return rest.every(word => command.includes(word));
}

// Whether `word` stands in the text with no letter or digit next to it.
function standsAlone(word, text) {
  const joins = at => /[\p{L}\d]/u.test(text[at] ?? "");
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1))
    if (!joins(at - 1) && !joins(at + word.length)) return true;
  return false;
}

// Lower is better: the very name, the very item, whole words of those, and then parts of them.
function closeness(task, words) {
  const text = ownText(task), [name, item] = text.split("\n"), query = words.join(" ");
  if (name === query) return 0;
  if (item === query) return 1;
  return 2 + words.reduce(
    (sum, word) => sum + (standsAlone(word, text) ? 0 : text.includes(word) ? 2 : 3), 0);
}

// What was skipped for a task follows that task, if the search names it or `cause` is it.
function filterTasks(cause = null) {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const state = byId("state").value;
  for (const task of run.tasks) {
    task.matches = cause ? task === cause : holdsAll(task, words);
    task.closeness = task.matches && words.length > 0 ? closeness(task, words) : 0;
  }
  const named = cause ?? (words.length > 0 && run.tasks.find(t => t.matches && t.closeness === 0));
  for (const task of named ? skippedBy(named) : [])
    Object.assign(task, {matches: true, closeness: 1});
  for (const task of state ? run.tasks : []) task.matches &&= task.state === state;
  search.isActive = words.length > 0 || state !== "" || cause !== null;
  byId("cause").hidden = !cause;
  byId("cause").textContent = cause ? `${shortened(cause.name, 40)} and the skipped ×` : "";
  listMatches({isRanked: words.length > 0 || cause !== null});
  redraw();
}

function listSkipped(cause) {
  byId("search").value = byId("state").value = "";
  pickTask(null);
  filterTasks(cause);
  byId("list").scrollIntoView();
}
