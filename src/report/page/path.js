// The critical path as a table: for each step, how long it waited and ran once it was ready.

const MOST_PATH_STEPS = 500;

function describePath() {
  if (run.path.length === 0) return "No task has ended yet.";
  const shown = Math.min(run.path.length, MOST_PATH_STEPS);
  const chain = run.pathLength > 1
    ? `The chain of ${showCount(run.pathLength)} tasks that decided the end`
    : "No dependency held up the last task. It";
  return `${chain} ran for ${showTime(run.pathRun)}, and waited ${showTime(run.pathWait)} ` +
         "for its turn." + (shown < run.pathLength ? ` The last ${shown} steps are shown.` : "");
}

function showPath() {
  byId("path-text").textContent = describePath();
  if (run.path.length === 0) return;
  const rows = run.path.slice(-MOST_PATH_STEPS).map(({task, ready, end, ran}) => {
    const part = (from, to, tone) => [from / run.end, to / run.end, tone];
    const stretches = stretchesOf(task).filter(b => b.kind !== "suspended" && b.end >= ready);
    const bar = meter(part(ready, end, "line"), ...stretches.slice(-MOST_STRETCHES).map(block =>
      part(Math.max(block.start, ready), block.end, KINDS[block.kind].tone ?? block.family.tone)));
    const cells = [briefTitleOf(task), showTime(end - ready - ran), showTime(ran), bar];
    return clickable(element("tr", {}, ...cells.map(cell => element("td", {}, cell))),
                     () => revealTask(task));
  });
  byId("path").append(headRow(["Task", "Waited", "Ran", "When"]), ...rows);
}
