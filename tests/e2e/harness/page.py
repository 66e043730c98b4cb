"""Makes the HTML report, and finds things in it."""
import json

CLUSTER = {"hosts": [{"name": "big", "count": 2, "slots": 2, "group": "g1"}]}


def simulate(mt, tasks, name, cluster=CLUSTER, code=0):
    mt.write("cluster.json", json.dumps(cluster))
    mt.job(tasks, file=f"{name}.json")
    mt.cli("simulate", f"{name}.json", "--cluster=cluster.json", "--run-dir", f"{name}.run",
           code=code)
    return f"{name}.run"


def page(mt, run):
    mt.cli("report", run, "--html", f"{run}.html")
    return mt.dir / f"{run}.html"


def page_data(mt, run):
    text = page(mt, run).read_text()
    return json.loads(text.partition('type="application/json">')[2].partition("</script>")[0])


def names(browser):
    return browser.texts("#tasks td:first-child:not([colspan])")


def point_at(browser, seconds, lane=0.5):
    """Where the Gantt chart shows that moment of a lane, counted from its top."""
    box = browser.box("#gantt")
    view = browser.evaluate("({from: view.from, to: view.to, top: view.top, "
                            "bottom: view.bottom, left: view.left, axis: AXIS_HEIGHT})")
    across = (seconds * 1e6 - view["from"]) / (view["to"] - view["from"])
    down = (lane - view["top"]) / (view["bottom"] - view["top"])
    return (box["x"] + view["left"] + across * (box["width"] - view["left"]),
            box["y"] + view["axis"] + down * (box["height"] - view["axis"]))


def tip_at(browser, point):
    browser.hover(point)
    return "".join(browser.texts("#tip:not([hidden])"))
