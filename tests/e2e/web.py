"""A daemon with an HTTP listener on loopback, and requests to it."""

import contextlib
import html
import http.client
import re

from harness import DEADLINE_SECONDS, free_port

ODD_NAME = "<script>alert(1)</script>&'é a\"b\\"


class Site:
    def __init__(self, start_daemon, config="", host="127.0.0.1"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.section = f"[http]\nlisten = {host}:{self.port}\n"
        self.daemon = start_daemon(self.section + config)

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE_SECONDS)

    def request(self, route, method="GET", **headers):
        """Returns the response, with its body as `text`."""
        with contextlib.closing(self.connect()) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, route, headers=named)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def get(self, route):
        response = self.request(route)
        assert response.status == 200, response.text
        return response.text


def series(site):
    lines = [line.rpartition(" ") for line in site.get("/metrics").splitlines() if line[0] != "#"]
    return {name: float(value) for name, _, value in lines}


def words(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page.partition("<main>")[2]))
