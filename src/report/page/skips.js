// Follows the links of html_skips.h: from a failure to all that was skipped for it, and back.

function neighbours(links) {
  const lists = new Map();
  for (const [from, to] of links) {
    if (!lists.has(from)) lists.set(from, []);
    lists.get(from).push(to);
  }
  return lists;
}

const skipLinks = {down: neighbours(run.skips),
                   up: neighbours(run.skips.map(([from, to]) => [to, from]))};

function reachedFrom(task, lists) {
  const nodes = new Set([task.index]);
  for (const node of nodes) lists.get(node)?.forEach(next => nodes.add(next));
  nodes.delete(task.index);
  return [...nodes].sort((a, b) => a - b).map(node => run.tasks[node]).filter(Boolean);
}

const skippedBy = task => reachedFrom(task, skipLinks.down);
const causesOf = task => reachedFrom(task, skipLinks.up).filter(({state}) => state !== "skipped");

function showSkipped(tasks) {
  if (tasks.length === 0) return "";
  const byFamily = neighbours(tasks.map(task => [task.def.family, task]));
  const names = [...byFamily].map(([family, members]) => members.length === 1
    ? titleOf(members[0]) : `${showCount(members.length)} of ${family.name}`);
  return `${run.skipsArePartial ? "at least " : ""}${showPlural(tasks.length, "task")}: ` +
         showList(names, 10);
}
