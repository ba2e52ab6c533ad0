"""The status page: what it says, who may see it, and how it looks in a browser."""

import base64
import contextlib
import html
import re
import socket
import time

import pytest
from browser import DESK, PHONE, open_browser
from harness import HOUR, QUICK_MODEL, START, plant_rows, plant_values, slow
from web import ODD_NAME, Site, words

MODEL = QUICK_MODEL + "on_drift = report\n"


def marks(page):
    return re.findall(r"<title>([^<]*: (?:drift|anomaly) [^<]*)</title>", page)


def trained_site(start_daemon, config=MODEL):
    site = Site(start_daemon, config)
    site.daemon.client.ok("write", samples=plant_rows(200))
    site.daemon.wait_for_version("y")
    return site


def test_imported_rows_are_shown_as_a_fit_and_never_as_predictions(start_daemon):
    site = trained_site(start_daemon)
    page = words(site.get("/"))
    assert "the fit against measured" in page and "the 200 shaded rows" in page
    assert "Live error" not in page and "Expected error" in page

    site.daemon.client.ok("write", samples=plant_rows(40, first=200))
    site.daemon.client.ok("train", model="y", force=True)
    page = words(site.get("/"))
    assert "the 240 shaded rows" in page and "the fit of version 2" in page
    assert "recorded predictions" not in page and "at the time" not in page

    site.daemon.client.ok("rollback", model="y")
    page = words(site.get("/"))
    assert "the fit of version 1" in page and "rolled back" in page and "pinned" in page


def test_a_soft_sensor_is_drawn_beyond_its_last_label(start_daemon):
    site = trained_site(start_daemon)
    rows = plant_rows(100, first=200)
    for row in rows:
        del row["values"]["y"]
    site.daemon.client.ok("write", samples=rows)
    assert "to 2001-01-13 14:00" in site.get("/")  # The last inputs are held for three steps.


def test_the_viewer_picks_the_range_by_links(start_daemon):
    site = trained_site(start_daemon)

    def follow(page, link):
        return site.get("/" + html.unescape(re.search(f"href='([^']*)'[^>]*>{link}<", page)[1]))

    page = follow(site.get("/?model=y"), "Day")
    assert "from 2001-01-08 10:00 to 2001-01-09 10:00" in page and "the 22 shaded rows" in page
    assert "aria-current='true'>Day<" in page and ">Later<" not in page
    page = follow(follow(page, "Earlier"), "Earlier")
    assert "from 2001-01-06 10:00 to 2001-01-07 10:00" in page and "Its channels" in page
    assert "to 2001-01-08 10:00" in follow(page, "Later")
    assert "the 200 shaded rows" in follow(follow(page, "Newest"), "Year")
    assert "shaded" not in site.get("/?range=1d&to=1999-01-01")
    for extreme in (
        "range=3660d&to=1678-06-01",
        "range=1s&to=2261-01-01",
        "to=-6h",
        "to=2261-01-01",
    ):
        assert ">Newest<" in site.get("/?" + extreme)


@pytest.mark.parametrize("query", ["range=soon", "range=0", "range=9000d", "to=%3Cb%3E", "range="])
def test_a_bad_range_is_refused_by_name(start_daemon, query):
    refusal = Site(start_daemon).request("/?" + query)
    assert refusal.status == 400 and refusal.headers["Content-Type"].startswith("text/plain")
    assert query.partition("=")[0] + ":" in refusal.text


def test_a_range_with_too_many_labels_is_sampled_to_its_start_and_says_so(start_daemon):
    site = trained_site(start_daemon)
    site.daemon.client.ok("pause")
    for first in range(200, 20200, 5000):
        site.daemon.client.ok("write", samples=plant_rows(5000, first))
    assert "too many labels" not in site.get("/?range=365d")
    page = site.get("/?range=840d")
    assert "too many labels" in page and "left out" not in page
    assert sum(map(float, re.findall(r"class='fit' x='[^']*' width='([\d.]+)%", page))) > 98


def test_the_events_that_were_announced_are_still_marked_after_a_restart(start_daemon):
    site = trained_site(start_daemon)
    rows = plant_rows(80, first=200)
    rows[10]["values"]["y"] = 100
    for row in rows[40:]:
        row["values"]["y"] += 5
    site.daemon.client.ok("write", samples=rows)
    site.daemon.client.ok("train", model="y", force=True)
    announced = marks(site.get("/"))
    assert "2001-01-09 18:00: anomaly (v1)" in announced
    assert any("drift (v1)" in mark for mark in announced)
    site.daemon.restart()
    assert site.daemon.model("y")["counts"]["anomalies"] == 0
    assert marks(site.get("/")) == announced


def test_many_models_and_channels_are_spread_over_pages(start_daemon):
    site = Site(start_daemon, "".join(MODEL.replace("l y", f"l m{i}") for i in range(9)))
    site.daemon.client.ok("write", values={f"c{i:03}": i for i in range(120)})
    page = site.get("/")
    assert re.findall(r"\?model=(\w+)", page) == [f"m{i}" for i in range(9)]
    assert "Page 1 of 3" in page and "?page=2" in page
    pages = "".join(site.get(f"/?page={number}") for number in (1, 2, 3))
    assert re.findall(r">c(\d+)<", pages) == [f"{i:03}" for i in range(120)]
    assert "Page 1 of 3" in site.get("/?page=-7")

    page = words(site.get("/?model=M7"))
    assert "m7 has no version yet" in page and "m6" not in page and "c001" not in page
    refusal = site.request("/?model=%3Cb%3E")
    assert refusal.status == 404 and refusal.headers["Content-Type"].startswith("text/plain")


@slow
def test_a_page_reads_only_so_many_samples_and_says_so(start_daemon):
    others = "".join(MODEL.replace(" y", f" other{i}") for i in range(3))
    site = Site(start_daemon, MODEL.replace("a, b", "m.a") + others)
    with socket.socket(socket.AF_UNIX) as ingest:
        ingest.connect(str(site.daemon.ingest))
        ingest.sendall(
            "".join(f"m a={i} {START + i}000000000\n" for i in range(150 * HOUR)).encode()
        )
    site.daemon.wait_for_source("ingest", samples=150 * HOUR)
    site.daemon.client.ok("write", samples=plant_rows(150))
    site.daemon.wait_for_version("y")
    shared, own = site.get("/"), site.get("/?model=y")
    assert "Some rows are left out" in shared and "the 150 shaded rows" not in shared
    assert "Some rows are left out" not in own and "the 150 shaded rows" in own


def test_troubles_lead_the_page(start_daemon):
    site = trained_site(start_daemon)
    site.daemon.configure("[model")
    site.daemon.client.refused("bad_config", "reload")
    top = words(site.get("/").partition("<section")[0])
    assert "Not predicting" in top and "y cannot predict now" in top and "last reload" in top


def test_looking_writes_nothing(start_daemon):
    site = trained_site(start_daemon)
    site.daemon.restart()
    files = [site.daemon.database, site.daemon.state / "tanhd.db-wal"]
    before = [path.read_bytes() for path in files]
    assert "<svg" in site.get("/") and "tanhd_store_samples 600" in site.get("/metrics")
    assert [path.read_bytes() for path in files] == before


def test_requests_that_wait_are_answered_over_a_reload_and_a_stop(start_daemon):
    site = trained_site(start_daemon)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(contextlib.closing(site.connect())) for _ in range(30)]
        for connection in connections:
            connection.request("GET", "/")
        connections.pop().close()
        site.daemon.client.ok("reload")
        statuses = [connection.getresponse().status for connection in connections[:20]]
        assert 200 in statuses and set(statuses) <= {200, 503}
        stack.enter_context(contextlib.closing(site.connect())).request("GET", "/")
        site.daemon.stop()


def basic(password):
    return "Basic " + base64.b64encode(f"anybody:{password}".encode()).decode()


def with_token(start_daemon, host):
    site = Site(start_daemon, "token_file = token\n", host)
    assert site.request("/", Host="elsewhere.example", Authorization=basic("")).status == 401
    (site.daemon.folder / "token").write_text("open:sesame\n")
    site.daemon.client.ok("reload")
    return site


@pytest.mark.parametrize("route", ["/", "/metrics"])
def test_off_loopback_looking_needs_the_token(start_daemon, route):
    site = with_token(start_daemon, "0.0.0.0")
    for wrong in ("", "Bearer open", "Basic", "Basic !", basic("open"), basic("open:sesame!")):
        refusal = site.request(route, Authorization=wrong)
        assert refusal.status == 401 and refusal.headers["WWW-Authenticate"].startswith("Basic")
    for right in ("Token open:sesame", "bearer open:sesame", basic("open:sesame")):
        assert site.request(route, Authorization=right).status == 200
    assert site.get("/healthz") == "ok\n" and site.request("/ping").status == 204
    assert site.request(route, "POST").status == 405
    assert site.daemon.source("http")["rejects"] == 0
    for origin in ("http://elsewhere.example", "null"):
        saved = {"Authorization": basic("open:sesame"), "Origin": origin}
        assert site.request("/write", "POST", **saved).status == 401


def test_on_loopback_only_a_local_name_does_without_the_token(start_daemon):
    site = with_token(start_daemon, "127.0.0.1")
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8086"):
        assert site.request("/", Host=host).status == 200
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", ""):
        assert site.request("/", Host=host).status == 401
        assert site.request("/", Host=host, Authorization="Token open:sesame").status == 200
    assert site.request("/metrics", X_Forwarded_For="192.0.2.1").status == 401
    assert site.request("/write", "POST").status == 401


@slow
def test_in_a_browser_it_fits_any_screen_and_names_stay_text(start_daemon):
    site = Site(start_daemon)
    daemon = site.daemon
    with open_browser() as browser:
        browser.open(site.url, PHONE)
        assert browser.texts("h2")[0] == "What to do next" and not browser.faults()

        config = site.section + MODEL.replace("model y", f"model {ODD_NAME}")
        config += f"[channel state]\ncategories = <b>, {'long' * 30}\n"
        daemon.configure(config + MODEL.replace(" y", " state"))
        daemon.client.ok("reload")
        first = int(time.time() - START) // HOUR - 240

        def write(start, end):
            rows = plant_rows(end - start, first + start)
            for i, row in enumerate(rows, first + start):
                state = "<b>" if plant_values(i)["a"] > 0 else "long" * 30
                row["values"].update({"state": state, ODD_NAME * 3: i % 7})
            daemon.client.ok("write", samples=rows)

        write(0, 200)
        daemon.wait_for_version(ODD_NAME)
        daemon.wait_for_version("state")
        write(200, 241)
        for width in (DESK, PHONE):
            browser.open(site.url, width)
            assert not browser.faults() and browser.requests() == [site.url + "/"]
            assert browser.texts("h2 a") == [ODD_NAME, "state"]
            assert not browser.texts("script") and ODD_NAME * 3 in browser.texts("td")
            assert len(browser.texts("svg.chart")) == 2
            assert len(browser.texts("svg.spark .line")) == 5
        assert browser.evaluate("document.querySelector('[http-equiv=refresh]').content") == "15"
        assert float(browser.texts(".tiles b")[0]) > 0

        browser.open(browser.evaluate("document.querySelector('h2 a').href"), PHONE)
        assert browser.texts("h2 a") == [ODD_NAME] and not browser.faults()
        assert browser.texts(".channels .name") == ["a", "b", "y"]
