// What each family of tasks asked for, against what its finished tasks used.

const MOST_FAMILIES = 50;

// `measure` gives [used, requested] for a task, and its weight in a mean if that is not 1.
// Past `tolerance` times the request, a bar is amber.
const RESOURCES = [
  {name: "Mean cores", cell: meanCell, tolerance: 1.1, show: cores => `${+cores.toFixed(2)}`,
   measure: task => {
     const time = Math.max(workedTime(task), 1);
     return [task.cpu / time, task.slots, time];
   }},
  {name: "Peak memory", cell: peakCell, tolerance: 1, show: showSize,
   measure: task => [task.memory, task.request.memory]},
  {name: "Mean time / estimate", cell: meanCell, tolerance: 1.1, show: showTime,
   measure: task => [workedTime(task), task.request.estimate]},
  {name: "Longest / limit", cell: peakCell, tolerance: 0.9, show: showTime,
   measure: task => [workedTime(task), task.request.limit]},
];

function usageMeter({used, request}, {tolerance, show}) {
  if (request <= 0) return [show(used)];
  const tone = used > request * tolerance ? "preempted" : "accent";
  return [`${show(used)} / ${show(request)}`, meter([0, Math.min(used / request, 1), tone])];
}

// Uses without a request count only if none has one.
function meanCell(uses, resource) {
  const requested = uses.filter(use => use.request > 0);
  const counted = requested.length > 0 ? requested : uses;
  const total = value => counted.reduce((sum, use) => sum + value(use) * use.weight, 0);
  const mean = side => total(use => use[side]) / total(() => 1);
  return element("td", {}, ...usageMeter({used: mean("used"), request: mean("request")}, resource));
}

// The peak, and below it the task that came nearest to its request if that one is too near.
function peakCell(uses, resource) {
  const most = value => uses.reduce((a, b) => value(b) > value(a) ? b : a);
  const share = use => use.request > 0 ? use.used / use.request : 0;
  const peak = most(use => use.used), nearest = most(share);
  const isTooNear = share(nearest) > Math.max(share(peak), 0.9);
  return element("td", {}, ...(isTooNear ? [peak, nearest] : [peak]).map(use => clickable(
    element("div", {title: titleOf(use.task)}, ...usageMeter(use, resource)),
    () => revealTask(use.task))));
}

function usageCell(tasks, resource) {
  const uses = tasks.map(task => {
    const [used, request, weight = 1] = resource.measure(task);
    return {task, used, request, weight};
  }).filter(use => use.used >= 0);
  return uses.length > 0 ? resource.cell(uses, resource) : element("td", {}, quiet("not measured"));
}

function showRequests() {
  const hasFinished = task =>
    task.elapsed >= 0 && ["succeeded", "stale", "failed"].includes(task.state);
  const families = run.families.filter(family => family.tasks.some(hasFinished));
  const resources = RESOURCES.filter(
    ({measure}) => run.tasks.some(task => hasFinished(task) && measure(task)[0] >= 0));
  const rows = families.slice(0, MOST_FAMILIES).map(family => {
    const tasks = family.tasks.filter(hasFinished);
    const cells = resources.map(resource => usageCell(tasks, resource));
    const name = key(`${shortName(family.name, 24)} (${showCount(tasks.length)})`, family.tone);
    return element("tr", {}, element("td", {title: family.name}, name), ...cells);
  });
  byId("requests-text").textContent = rows.length === 0 ? "No task has finished yet." :
    "Used / requested. Amber is over the request, or within a tenth of the time limit. " +
    "Click a peak for its task." +
    (run.isSimulated ? " A simulation measures no CPU or memory." : "") +
    (families.length > rows.length ? ` These are the ${rows.length} largest families.` : "") +
    (run.tasks.length < run.taskCount ? " Means are of the listed tasks." : "");
  if (rows.length > 0)
    byId("requests").append(headRow(["Tasks", ...resources.map(({name}) => name)]), ...rows);
}
