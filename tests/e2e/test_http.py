"""InfluxDB's routes, as its clients and Telegraf's outputs use them."""

import base64
import contextlib
import gzip
import http.client
import json
import resource
import signal
import socket

import influxdb
import pytest
from harness import DEADLINE_SECONDS, START, example, free_port, wait_until
from influxdb_client import InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

ROUTE = "/api/v2/write?bucket=b&org=o"


@pytest.fixture
def local(start_daemon):
    return start_daemon("[http]\nlisten = http.sock\n")


def connect(daemon):
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(DEADLINE_SECONDS)
    connection.sock.connect(str(daemon.folder / "http.sock"))
    return contextlib.closing(connection)


def post(daemon, body, route=ROUTE, method="POST", **headers):
    """Returns the status, and the message if there is one."""
    with connect(daemon) as connection:
        connection.request(
            method, route, body, {k.replace("_", "-"): v for k, v in headers.items()}
        )
        response = connection.getresponse()
        text = response.read()
        assert response.status != 503 or response.getheader("Retry-After")
        return response.status, json.loads(text)["message"] if text else None


@pytest.mark.parametrize("use_gzip", [False, True])
def test_the_official_client_writes_with_the_examples_token(start_daemon, use_gzip):
    port = free_port()
    daemon = start_daemon(example("http.ini").replace("8086", str(port)))
    assert "http.token: No such file" in daemon.source("http")["detail"]

    def write(token, time, precision):
        url = f"http://127.0.0.1:{port}"
        with InfluxDBClient(url, token, org="o", enable_gzip=use_gzip) as client:
            assert client.ping()
            point = Point("tank one").tag("site", "a,b").field("level", 0.8).field("full", False)
            client.write_api(SYNCHRONOUS).write("b", record=point.time(time, precision))

    with pytest.raises(ApiException, match="401"):
        write("", START, "s")
    (daemon.folder / "http.token").write_text("sesame\r\n")
    daemon.client.ok("reload")
    for wrong in ("sesam", "sesame!", "SESAME"):
        with pytest.raises(ApiException, match="401"):
            write(wrong, START, "s")
    for i, precision in enumerate(["s", "ms", "us", "ns"]):
        write("sesame", (START + i) * 1000**i, precision)
    daemon.restart(signal.SIGKILL)
    assert daemon.samples() == [
        (f"tank one.site=a,b.{field}", (START + i) * 10**9, value)
        for field, value in (("full", 0), ("level", 0.8))
        for i in range(4)
    ]


@pytest.fixture
def remote(start_daemon, tmp_path):
    """A daemon, and the port on which it takes the token "open sesame"."""
    port = free_port()
    (tmp_path / "token").write_text("open sesame\n")
    config = f"[http]\nlisten = 127.0.0.1:{port}\ntoken_file = {tmp_path}/token\n"
    return start_daemon(config), port


@pytest.mark.parametrize("use_gzip", [False, True])
def test_the_client_of_influxdb_1_gives_the_token_as_its_password(remote, use_gzip):
    daemon, port = remote
    point = {"measurement": "tank", "tags": {"site": "a"}, "time": START, "fields": {"level": 0.8}}
    with influxdb.InfluxDBClient("127.0.0.1", port, "me", "open sesame", "db", gzip=use_gzip) as db:
        assert db.ping().startswith("1.8")
        assert db.get_list_database() == []
        db.create_database("db")
        assert db.write_points([point], time_precision="s")
        assert daemon.source("http")["rejects"] == 0
        with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="tanhctl dump"):
            db.query("SELECT * FROM tank")
        db.switch_user("me", "guess")
        with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="401"):
            db.write_points([{**point, "time": START + 1}], time_precision="s")
    assert daemon.samples() == [("tank.site=a.level", START * 10**9, 0.8)]


def test_telegrafs_requests_of_influxdb_1_work_but_not_from_a_web_page(remote):
    daemon, port = remote
    basic = {"Authorization": "Basic " + base64.b64encode(b"telegraf:open sesame").decode()}
    page = {"Origin": "http://elsewhere.example"}

    def send(route, body, headers, method="POST"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(method, route, body, headers)
            response = connection.getresponse()
            assert response.getheader("X-Influxdb-Version")
            return response.status, json.loads(response.read() or "{}")

    create = "q=CREATE+DATABASE+%22telegraf%22"
    assert send("/query", create, basic) == (200, {"results": [{"statement_id": 0}]})
    assert send("/query", create + "%3B+DROP+DATABASE+old", basic)[0] == 400
    assert send("/query", create, {})[0] == 401
    assert send("/health", None, {}, "GET")[1]["status"] == "pass"
    assert send("/write?db=telegraf", "m v=1", basic) == (204, {})
    assert send("/write?db=telegraf&u=me&p=open+sesame", "m v=2", {}) == (204, {})
    assert send("/write", "m v=3\nm v=", basic)[1]["error"].startswith("partial write")
    for route, headers in [
        ("/write?u=me&p=open", {}),
        ("/write?u=me&p=open+sesame", page),
        ("/write", {**basic, **page}),
        ("/api/v2/write", {**basic, **page}),
    ]:
        status, reply = send(route, "m v=9", headers)
        assert status == 401 and "token" in reply["error"]
    assert send("/write", "m v=4", {"Authorization": "Token open sesame", **page})[0] == 204
    assert daemon.values() == {"m.v": [1, 2, 3, 4]}


def test_chunks_of_gzip_go_over_a_unix_socket_with_an_empty_token(local):
    lines = "".join(f"m a={i},b=1 {START * 10**9 + i}\n" for i in range(40000)).encode()
    packed = gzip.compress(lines[:1000]) + gzip.compress(lines[1000:-1])
    chunks = (packed[i : i + 999] for i in range(0, len(packed), 999))
    assert post(local, chunks, Content_Encoding="gzip", Authorization="Token ") == (204, None)
    assert local.client.ok("status")["samples"] == 80000


def test_one_connection_takes_many_requests(local):
    with connect(local) as connection:
        for body in ("m v=1", "", "m v=2\n"):
            connection.request("POST", "/write?db=x", body)
            response = connection.getresponse()
            assert (response.status, response.read()) == (204, b"")
    assert local.values() == {"m.v": [1, 2]}


def test_the_good_lines_of_a_bad_body_are_stored(local):
    status, message = post(local, f'm v=1\nm v=NaN\nm s="open\nm v=2\nm v=3 {START}')
    assert status == 400 and "3 rejected" in message and 'line 2: "NaN"' in message
    assert local.values() == {"m.v": [1, 2]}
    assert "looks like seconds" in local.source("http")["last_reject"]["message"]


BOMB = gzip.compress(b"m v=1\n" * (6 << 20), 1)


@pytest.mark.parametrize(
    ("status", "words", "body", "options"),
    [
        (413, "32 MiB", BOMB, {"Content_Encoding": "gzip"}),
        (413, "32 MiB", None, {"Content_Length": str(10**12)}),
        (400, "cut short", gzip.compress(b"m v=1\n")[:-4], {"Content_Encoding": "gzip"}),
        (400, "not valid gzip", b"m v=1\n", {"Content_Encoding": "gzip"}),
        (415, "gzip or identity", b"m v=1\n", {"Content_Encoding": "br"}),
        (400, "precision", b"m v=1\n", {"route": ROUTE + "&precision=days"}),
        (404, "/api/v2/write", b"m v=1\n", {"route": "/api/v3/write"}),
        (405, "POST", None, {"method": "GET"}),
    ],
    ids=range(8),
)
def test_a_refused_request_stores_nothing(local, status, words, body, options):
    answer = post(local, body, **options)
    assert answer[0] == status and words in answer[1]
    assert post(local, "m v=2") == (204, None)
    assert local.values() == {"m.v": [2]}


def test_a_store_that_cannot_take_it_is_a_503_until_it_can(local):
    body = "".join(f"m v={i} {START * 10**9 + i}\n" for i in range(20000))
    _, hard = resource.prlimit(local.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(local.process.pid, resource.RLIMIT_FSIZE, (100_000, hard))
    assert post(local, body)[0] == 503
    resource.prlimit(local.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
    assert post(local, body) == (204, None)
    assert local.client.ok("status")["samples"] == 20000


def test_a_sender_that_stops_halfway_holds_up_nobody(local):
    with connect(local) as stuck:
        stuck.sock.sendall(b"POST /write HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\nm v=1\n")
        assert post(local, "m v=2") == (204, None)
        local.restart()
    assert local.values() == {"m.v": [2]}


def test_a_reload_starts_and_stops_the_listener(daemon):
    assert "http" not in daemon.client.ok("status")["sources"]
    daemon.configure("[http]\nlisten = http.sock\n")
    daemon.client.ok("reload")
    assert post(daemon, "m v=1") == (204, None)
    daemon.configure("")
    daemon.client.ok("reload")
    assert not (daemon.folder / "http.sock").exists()


def test_a_port_that_is_taken_is_reported_and_tried_again(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as other:
        daemon = start_daemon(f"[http]\nlisten = 127.0.0.1:{other.getsockname()[1]}\n")
        assert "already in use" in daemon.ctl("status").stdout
    wait_until(lambda: "set token_file" in daemon.source("http")["detail"], "the listener")


def test_it_accepts_again_after_having_been_full(local):
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            connection = stack.enter_context(connect(local))
            connection.request("GET", "/ping")
            assert connection.getresponse().status == 204
        local.process.send_signal(signal.SIGSTOP)  # So that it finds them all closed at once.
    local.process.send_signal(signal.SIGCONT)
    local.client.ok("write", values={})
    with connect(local) as connection:
        connection.sock.settimeout(30)  # Less than the idle timer, which would also wake it.
        connection.request("GET", "/ping")
        assert connection.getresponse().status == 204


def test_a_connection_too_many_is_refused_at_once_and_status_says_so(local):
    with contextlib.ExitStack() as stack:
        statuses = []
        for _ in range(66):
            connection = stack.enter_context(connect(local))
            connection.request("GET", "/ping")
            response = connection.getresponse()
            statuses.append(response.status)
        assert statuses == [204] * 64 + [503] * 2 and b"at most 64" in response.read()
        silent = [stack.enter_context(connect(local)).sock for _ in range(50)]
        assert silent[-1].recv(1) == b""
    problems = [each["message"] for each in local.client.ok("status")["problems"]]
    assert any("HTTP is at its limit" in message for message in problems)
    assert local.log().count("HTTP is at its limit") == 1
