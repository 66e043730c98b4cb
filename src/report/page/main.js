// Fills the page.

showHeader();
showFigures();
showNotes();
showLegends();
showJobs();
showPath();
showRequests();
setUpTasks();
setUpGantt();
setUpGestures();
setUpUtilization();
addEventListener("resize", () => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
new ResizeObserver(() => redraw()).observe(byId("gantt"));
