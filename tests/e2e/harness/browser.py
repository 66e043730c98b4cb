"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""
import base64
import json
import os
import select
import shutil

from .settings import TIMEOUT_S
from .waiting import wait_until
from .workspace import Workspace

CHROMIUM = shutil.which("chromium")
FLAGS = ["--headless", "--disable-gpu", "--disable-dev-shm-usage",
         "--no-first-run", "--disable-extensions", "--disable-background-networking",
         "--disable-component-update", "--disable-crash-reporter", "--hide-scrollbars",
         "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"]
if os.geteuid() == 0:  # Chromium's sandbox refuses root.
    FLAGS += ["--no-sandbox", "--no-zygote"]
ALT, CTRL = 1, 2


class Browser:
    """One tab. `problems` collects script errors, dialogs and requests for anything but a page."""

    def __init__(self, folder, width=1280, height=900):
        self._workspace = workspace = Workspace(folder)
        self._received, self._serial, self._session = b"", 0, None
        self.problems = []
        its_input, self._to_browser = os.pipe()
        self._from_browser, its_output = os.pipe()
        home = workspace.dir / "browser"
        # It takes commands on descriptor 3 and answers on 4.
        self._command = workspace.spawn(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *FLAGS,
             f"--user-data-dir={home}", "about:blank"],
            env={"HOME": home}, stdin=its_input, stdout=its_output)
        os.close(its_input)
        os.close(its_output)
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def close(self):
        os.close(self._to_browser)
        os.close(self._from_browser)
        self._workspace.kill()
        self._command.wait(None)

    def call(self, method, **params):
        self._serial += 1
        message = {"id": self._serial, "method": method, "params": params}
        if self._session:
            message["sessionId"] = self._session
        os.write(self._to_browser, json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._serial:
            self._notice(answer["method"], answer["params"])
        assert "error" not in answer, f"{method}: {answer['error']}"
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._from_browser], [], [], TIMEOUT_S)[0], "Chromium is silent"
            data = os.read(self._from_browser, 1 << 20)
            assert data, f"Chromium has ended: {self._command}"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)

    def _notice(self, event, details):
        if event in ("Runtime.exceptionThrown", "Page.javascriptDialogOpening") or (
                event == "Network.requestWillBeSent" and details["type"] != "Document"):
            self.problems.append(details)

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")

    def settle(self):
        """Waits until what the page has asked to draw is drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame("
                      "() => requestAnimationFrame(done)))")

    def resize(self, width, height, scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=False)

    def open(self, path):
        self.call("Page.navigate", url=path.as_uri())
        loaded = f"location.href == {json.dumps(path.as_uri())} && document.readyState"
        wait_until(lambda: self.evaluate(loaded) == "complete", "the page to load")
        self.settle()
        assert not self.problems

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                             ".map(node => node.textContent)")

    def box(self, selector):
        """Scrolls to the element, and returns its rectangle."""
        return self.evaluate(f"{{ const node = document.querySelector({json.dumps(selector)});"
                             "node.scrollIntoView({block: 'nearest'});"
                             "node.getBoundingClientRect().toJSON() }")

    def mouse(self, kind, point, **details):
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=point[0], y=point[1],
                  **details)

    def hover(self, point):
        self.mouse("Moved", point)
        self.settle()

    def drag(self, start, end):
        self.mouse("Moved", start)
        self.mouse("Pressed", start, button="left", clickCount=1)
        self.mouse("Moved", end, button="left")
        self.mouse("Released", end, button="left", clickCount=1)
        self.settle()

    def click(self, target):
        """On a point, or in the middle of an element."""
        if isinstance(target, str):
            box = self.box(target)
            target = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.drag(target, target)

    def wheel(self, point, delta, modifiers=0):
        self.mouse("Wheel", point, deltaX=0, deltaY=delta, modifiers=modifiers)
        self.settle()

    def type(self, selector, text):
        """Replaces what the field holds."""
        self.click(selector)
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)
        self.settle()

    def press(self, key):
        for kind in "keyDown", "keyUp":
            self.call("Input.dispatchKeyEvent", type=kind, key=key)
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
