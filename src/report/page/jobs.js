// The run's MPI jobs as a table: when each was there, and how much of it the tasks used.

const MOST_JOBS = 1000;
const LOW_USE = 0.5;

function showJobs() {
  byId("jobs-part").hidden = run.jobs.length < 2 && !run.jobs[0]?.batchId;
  const rows = run.jobs.slice(-MOST_JOBS).map(job => {
    const length = job.end - job.start, use = Math.min(job.busy / (job.slots * length) || 0, 1);
    const began = job.beganAt > 0 && !run.isSimulated
      ? new Date(job.beganAt / 1000).toLocaleString(
        undefined, {dateStyle: "medium", timeStyle: "short"})
      : "";
    const cells = [
      [job.number], [job.batchId], [showCount(job.hosts)], [showCount(job.slots)], [began],
      [showTime(length)], [meter([job.start / run.end, job.end / run.end, "accent"])],
      [showPercent(use), meter([0, use, use < LOW_USE ? "preempted" : "accent"])],
      [showCount(job.finished)], [job.outcome]];
    return clickable(element("tr", {}, ...cells.map(cell => element("td", {}, ...cell))), () => {
      showTimes(job.start, job.end);
      byId("timeline").scrollIntoView();
    });
  });
  byId("jobs").append(headRow(["Job", "Batch id", "Hosts", "Slots", "Began", "Lasted", "When",
                               "Slots in use", "Tasks finished", "End"]), ...rows);
}
