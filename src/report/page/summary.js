// The title, the main figures, the notes and the chart's legends.

const STATE_ORDER = ["succeeded", "failed", "stale", "skipped", "cancelled", "running", "waiting"];

const presentStates = () => STATE_ORDER
  .map(name => run.states.find(state => state.name === name))
  .filter(state => state.count > 0);

function verdict() {
  if (!run.stopReason)
    return run.isLive ? ["still running", "running"] : ["killed before its end", "failed"];
  if (run.stopReason !== "done")
    return [`stopped: ${run.stopReason.replaceAll("_", " ")}`, "skipped"];
  const trouble = presentStates().find(state => state.name !== "succeeded");
  return trouble ? [`finished, ${showCount(trouble.count)} ${trouble.name}`, trouble.name]
                 : ["all succeeded", "succeeded"];
}

function showHeader() {
  const file = run.source.split("/").at(-1), name = run.name || file || "run";
  const began = new Date(run.beganAt / 1000).toLocaleString(
    undefined, {dateStyle: "medium", timeStyle: "short"});
  const isResumed = run.sessions.some(session => session.number > 1);
  document.title = `${name} – mtsched`;
  byId("name").textContent = name;
  byId("verdict").replaceWith(Object.assign(badge(...verdict()), {id: "verdict"}));
  byId("origin").textContent = [
    file === name ? "" : file,
    run.isSimulated ? "simulated" : run.beganAt && `${isResumed ? "resumed" : "started"} ${began}`,
  ].filter(Boolean).join(" · ");
}

function showFigures() {
  const figure = (label, value, remark) => element(
    "div", {className: "figure"}, quiet(label), element("b", {}, value), quiet(remark));
  const shares = presentStates().map(state => {
    const share = element("i", {tone: state.name});
    share.style.flexGrow = state.count;
    return share;
  });
  const counts = presentStates().map(s => key(`${showCount(s.count)} ${s.name}`, s.name));
  const isOpen = run.isLive && !run.stopReason;
  byId("figures").append(
    element("div", {className: "figure"}, quiet(showPlural(run.taskCount, "task")),
            element("div", {className: "shares"}, ...shares),
            element("div", {className: "counts"}, ...counts)),
    figure(isOpen ? "Running for" : "Makespan", showTime(isOpen ? run.end : run.makespan),
           `${showPlural(run.pathLength, "task")} on the critical path`),
    figure("Utilization", showPercent(run.utilization),
           `${showPlural(mostSlots, "slot")}, ${showPlural(hostsOf(run.agents).length, "host")}`),
    figure("Mean wait", showTime(Math.max(run.meanWait, 0)), "until the first start"));
  if (run.preemptions > 0)
    byId("figures").append(figure("Preemptions", showCount(run.preemptions), "to make way"));
}

function showNotes() {
  const notes = run.notes.map(note => `At ${showStart(note.time)}: ${note.text}`);
  if (run.isDamaged) notes.unshift("Part of the journal is damaged. This shows what is intact.");
  if (run.tasks.length < run.taskCount)
    notes.unshift(
      `This page lists ${showCount(run.tasks.length)} of the ${showCount(run.taskCount)} tasks: ` +
      "failed, stale, skipped, running, repeated and critical ones first, and a sample of the " +
      "rest. The timeline draws the others as bands. \"mtsched report --csv\" has them all.");
  if (run.unlabelled > 0)
    notes.push(`There was no room for the items and commands of ` +
               `${showPlural(run.unlabelled, "task")}, so a search misses those. ` +
               "\"mtsched report --csv\" has them all.");
  if (run.unreadTails > 0)
    notes.push(`There was no room for the output of ${showPlural(run.unreadTails, "attempt")}. ` +
               "\"mtsched output RUN TASK\" prints it.");
  if (presentStates().some(state => state.name === "stale"))
    notes.unshift("Stale tasks succeeded, but a file or a value that they may have used has " +
                  "changed since. --rerun-changed runs them again, and --keep-done keeps them.");
  for (const note of notes) byId("notes").append(element("li", {}, note));
}

function showLegends() {
  const families = run.families.filter(family => family.work > 0);
  byId("legend").append(...families.slice(0, FAMILY_TONES).map((family, place) =>
    place === FAMILY_TONES - 1 && families.length > FAMILY_TONES
      ? key("others", family.tone)
      : Object.assign(key(shortName(family.name, 24), family.tone), {title: family.name})));
  if (run.blocks.some(block => block.family === UNLISTED))
    byId("legend").append(key(UNLISTED.name, UNLISTED.tone));
  const kinds = new Set(run.blocks.map(block => block.kind));
  for (const [kind, {label, tone, look}] of Object.entries(KINDS))
    if (kinds.has(kind) && look !== undefined)
      byId("marks").append(key(label, tone ?? "family-8", look));
  if (run.blocks.some(block => block.isWide))
    byId("marks").append(key("on several agents", "ink", "capped"));
  if (run.path.length > 0) byId("marks").append(key("critical path", "ink", "outlined"));
}
