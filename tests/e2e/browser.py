"""Looks at pages in headless Chromium, which it drives by the DevTools protocol over a pipe."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
import tempfile

import pytest
from harness import DEADLINE_SECONDS

DESK, PHONE = 1200, 360  # Widths, in pixels.

OPTIONS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Its sandbox does not start as root. It sees only our own pages.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    # It reaches nothing but a test's own server.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# Texts of one plot that lie on each other, and any that leave the screen.
MISPLACED_LABELS = """
[...document.querySelectorAll("svg.chart")].flatMap(chart => {
    const labels = [...chart.querySelectorAll("text")]
        .map(label => [label.textContent, label.getBoundingClientRect()])
        .filter(([, box]) => box.width > 0);
    const meet = (a, b) =>
        a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return labels
        .filter(([, a]) => a.left < 0 || a.right > screen.width || labels.some(b => meet(a, b[1])))
        .map(([text]) => text);
})
"""


class Browser:
    """One tab."""

    def __init__(self, pipe):
        self._pipe, self._unread, self._events = pipe, b"", []
        self._last_id, self._tab = 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._pipe.recv(1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def _seen(self, method):
        return [event["params"] for event in self._events if event["method"] == method]

    def call(self, method, **params):
        self._last_id += 1
        request = {"id": self._last_id, "method": method, "params": params, **self._tab}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._last_id:
            pass
        assert "error" not in reply, f"{method}: {reply['error']}"
        return reply["result"]

    def open(self, url, width=DESK, dark=False):
        screen = {"width": width, "height": 800, "screenWidth": width, "screenHeight": 800}
        self.call(
            "Emulation.setDeviceMetricsOverride",
            **screen,
            deviceScaleFactor=2 if width <= PHONE else 1,
            mobile=width <= PHONE,
        )
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self._events.clear()
        assert "errorText" not in (reply := self.call("Page.navigate", url=url)), reply
        while not self._seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map(element => element.textContent)")

    def requests(self):
        """The address of everything that the page has asked for, itself included."""
        urls = [each["request"]["url"] for each in self._seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def faults(self):
        """What is wrong with the page as it is laid out: empty if all is well."""
        faults = [f"misplaced label: {text}" for text in self.evaluate(MISPLACED_LABELS)]
        if self.evaluate("document.documentElement.scrollWidth > screen.width"):
            faults.append("the page is wider than the screen")
        return faults + [each["entry"]["text"] for each in self._seen("Log.entryAdded")]

    def screenshot(self, path):
        """Saves the whole page as a PNG file."""
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        clip = {**size, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))


@contextlib.contextmanager
def open_browser():
    """Gives a Browser, or skips the test if there is no Chromium."""
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs Debian's package chromium")
    ours, theirs = socket.socketpair()
    ours.settimeout(DEADLINE_SECONDS)
    with tempfile.TemporaryDirectory(prefix="tanhd-browser-") as profile, ours:
        # It reads commands from descriptor 3, and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh"]
        with theirs:
            command = [*shell, program, *OPTIONS, f"--user-data-dir={profile}"]
            process = subprocess.Popen(command, stdin=theirs)
        try:
            yield Browser(ours)
        finally:
            ours.close()  # That ends it.
            try:
                process.wait(DEADLINE_SECONDS)
            finally:
                process.kill()
