// The critical path as a table: how long each step waited once it was ready, and how long it ran.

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
  const rows = run.path.slice(-MOST_PATH_STEPS).map(({task, ready, start, end}) => {
    const tone = task.state === "failed" ? "failed" : task.def.family.tone;
    const bar = meter([ready / run.end, start / run.end, "line"],
                      [start / run.end, end / run.end, tone]);
    const cells = [task.name, showTime(start - ready), showTime(end - start), bar];
    return clickable(element("tr", {}, ...cells.map(cell => element("td", {}, cell))),
                     () => revealTask(task));
  });
  byId("path").append(headRow(["Task", "Waited", "Ran", "When"]), ...rows);
}
