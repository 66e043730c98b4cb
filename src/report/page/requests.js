// What each family of tasks asked for, against what its finished tasks used.

const MOST_FAMILIES = 50;

// `measure` gives [used, requested] for a task, and its weight in the mean if that is not 1.
// Past `tolerance` times the request, a bar is amber.
const RESOURCES = [
  {name: "Mean cores", figure: "mean", tolerance: 1.1, show: cores => `${+cores.toFixed(2)}`,
   measure: task => {
     const time = Math.max(workedTime(task), 1);
     return [task.cpu / time, task.slots, time];
   }},
  {name: "Peak memory", figure: "peak", tolerance: 1, show: showSize,
   measure: task => [task.memory, task.def.memory]},
  {name: "Mean time / estimate", figure: "mean", tolerance: 1.1, show: showTime,
   measure: task => [workedTime(task), task.def.estimate]},
  {name: "Longest / limit", figure: "peak", tolerance: 0.9, show: showTime,
   measure: task => [workedTime(task), task.def.limit]},
];

// The means, and the pair that came nearest to its request. Pairs without a request count only if
// none has one.
function gather(tasks, measure) {
  const measured = tasks.map(measure).filter(([used]) => used >= 0);
  const requested = measured.filter(([, request]) => request > 0);
  const pairs = requested.length > 0 ? requested : measured;
  if (pairs.length === 0) return null;
  const share = ([used, request]) => request > 0 ? used / request : used;
  const total = value => pairs.reduce((sum, pair) => sum + value(pair) * (pair[2] ?? 1), 0);
  const mean = side => total(pair => pair[side]) / total(() => 1);
  return {mean: [mean(0), mean(1)], peak: pairs.reduce((a, b) => share(b) > share(a) ? b : a)};
}

function usageCell(tasks, {measure, figure, tolerance, show}) {
  const pair = gather(tasks, measure)?.[figure];
  if (!pair) return element("td", {}, quiet("not measured"));
  const [used, request] = pair;
  if (request <= 0) return element("td", {}, show(used));
  const tone = used > request * tolerance ? "preempted" : "accent";
  return element("td", {title: showPercent(used / request)},
                 `${show(used)} / ${show(request)}`,
                 meter([0, Math.min(used / request, 1), tone]));
}

function showRequests() {
  const hasFinished = task => task.elapsed >= 0 && ["succeeded", "failed"].includes(task.state);
  const families = run.families.filter(family => family.tasks.some(hasFinished));
  const resources = RESOURCES.filter(
    ({measure}) => run.tasks.some(task => hasFinished(task) && measure(task)[0] >= 0));
  const rows = families.slice(0, MOST_FAMILIES).map(family => {
    const tasks = family.tasks.filter(hasFinished);
    const cells = resources.map(resource => usageCell(tasks, resource));
    const name = key(`${shortened(family.name, 24)} (${showCount(tasks.length)})`, family.tone);
    return element("tr", {}, element("td", {title: family.name}, name), ...cells);
  });
  byId("requests-text").textContent = rows.length === 0 ? "No task has finished yet." :
    "Used / requested. Amber is over the request, or within a tenth of the time limit." +
    (run.isSimulated ? " A simulation measures no CPU or memory." : "") +
    (families.length > rows.length ? ` These are the ${rows.length} largest families.` : "") +
    (run.tasks.length < run.taskCount ? " Only the listed tasks count." : "");
  if (rows.length > 0)
    byId("requests").append(headRow(["Tasks", ...resources.map(({name}) => name)]), ...rows);
}
