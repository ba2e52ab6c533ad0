"""/metrics, /healthz and the alert rules, with Prometheus's own tools where they are installed."""

import contextlib
import http.client
import json
import re
import resource
import shutil
import subprocess
import urllib.parse

import pytest
from harness import DEADLINE_SECONDS, QUICK_MODEL, ROOT, free_port, plant_rows, slow, wait_until
from web import ODD_NAME, Site, series

ALERTS = ROOT / "config" / "examples" / "alerts.yml"
needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="needs Debian's package prometheus",
)


def promtool(*arguments, **options):
    result = subprocess.run(
        ["promtool", *arguments], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr


def busy_site(start_daemon, name, keys=""):
    """Its model has a version, 30 live labels with one anomaly, and fresh inputs."""
    site = Site(start_daemon, keys + QUICK_MODEL.replace("model y", f"model {name}"))
    site.daemon.client.ok("write", samples=plant_rows(200))
    site.daemon.wait_for_version(name)
    rows = plant_rows(30, first=200)
    rows[25]["values"]["y"] = 100
    site.daemon.client.ok("write", samples=rows)
    site.daemon.client.ok("write", values={"a": 1, "b": 0.5})
    return site


def test_the_metrics_agree_with_what_has_happened(start_daemon):
    site = busy_site(start_daemon, "y")
    client = site.daemon.client
    predicted = [client.ok("predict", model="y") for _ in range(3)][-1]["outputs"]["y"]
    client.refused("bad_request", "write", values={"a": []})
    client.ok("reload")
    model, found = site.daemon.model("y"), series(site)
    expected = {
        "tanhd_store_samples": 692,
        'tanhd_source_samples_total{source="socket"}': 692,
        'tanhd_source_rejects_total{source="socket"}': 1,
        'tanhd_source_up{source="http"}': 1,
        'tanhd_model_can_predict{model="y"}': 1,
        'tanhd_model_rounds_total{model="y",verdict="promoted"}': 1,
        'tanhd_model_round_seconds{model="y"}': model["last_round"]["seconds"],
        f'tanhd_model_backend_info{{model="y",backend="{model["backend"]}"}}': 1,
        'tanhd_live_error{model="y",target="y"}': model["live"]["y"]["error"],
        'tanhd_live_labels{model="y",target="y"}': 30,
        'tanhd_prediction{model="y",target="y"}': predicted["value"],
        'tanhd_measured{model="y",target="y"}': plant_rows(1, first=229)[0]["values"]["y"],
        "tanhd_store_lost_records_total": 0,
        'tanhd_predict_duration_seconds_bucket{le="+Inf"}': 3,
    }
    assert {name: found.get(name) for name in expected} == pytest.approx(expected)
    assert found['tanhd_model_anomalies_total{model="y"}'] >= 1
    assert found['tanhd_model_age_seconds{model="y"}'] >= 0

    manual = (ROOT / "docs" / "monitoring.md").read_text()
    declared = re.findall(r"# TYPE tanhd_(\w+)", site.get("/metrics"))
    assert set(re.findall(r"tanhd_(\w+)", ALERTS.read_text())) <= set(declared)
    assert [name for name in declared if f"`{name}`" not in manual] == []


def test_health_follows_the_store(start_daemon):
    site = Site(start_daemon)
    pid, client = site.daemon.process.pid, site.daemon.client
    assert site.get("/healthz") == "ok\n"
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    client.refused("storage", "write", samples=plant_rows(200))
    assert site.request("/healthz").status == 503
    assert series(site)["tanhd_store_failing"] == 1
    assert "Samples are being refused" in site.get("/")
    assert site.daemon.ctl("status").stdout.startswith("Something is failing")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    client.ok("write", samples=plant_rows(200))
    assert site.get("/healthz") == "ok\n"


def query(port, expression):
    """Empty until Prometheus is ready."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE_SECONDS)
    with contextlib.suppress(ConnectionError), contextlib.closing(connection):
        connection.request("GET", "/api/v1/query?query=" + urllib.parse.quote(expression))
        response = connection.getresponse()
        return json.load(response)["data"]["result"] if response.status == 200 else []
    return []


@slow
@needs_prometheus
def test_prometheus_scrapes_it_and_gets_the_names_back(start_daemon, tmp_path):
    site = busy_site(start_daemon, ODD_NAME)
    promtool("check", "metrics", input=site.get("/metrics"))
    job = {"job_name": "tanhd", "static_configs": [{"targets": [f"127.0.0.1:{site.port}"]}]}
    config = {"global": {"scrape_interval": "1s"}, "rule_files": [str(ALERTS)]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({**config, "scrape_configs": [job]}))
    port = free_port()
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--log.level=warn"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            (found,) = wait_until(lambda: query(port, "tanhd_live_labels"), "a scrape")
        finally:
            server.kill()
    assert found["metric"]["model"] == ODD_NAME and found["value"][1] == "30"


MODEL, SOURCE = '{model="m"}', '{source="s"}'

# Each alert's series, with a value a minute: while all is well, and then in trouble.
CASES = {
    "TanhdDown": {'up{job="tanhd"}': ("1", "0")},
    "TanhdStoreFailing": {"tanhd_store_failing": ("0", "1")},
    "TanhdSamplesLost": {"tanhd_store_lost_samples_total": ("5", "6+1")},
    "TanhdStoreDamaged": {"tanhd_store_damaged": ("0", "1")},
    "TanhdDiskTooSmall": {
        "tanhd_store_size_bytes": ("6", "6"),
        "tanhd_store_disk_free_bytes": ("5", "3"),
        "tanhd_store_max_size_bytes": ("10", "10"),
    },
    "TanhdClockInDoubt": {"tanhd_clock_trusted": ("1", "0")},
    "TanhdReloadFailed": {"tanhd_reload_failed": ("0", "1")},
    "TanhdTrainingFellBack": {"tanhd_failed_backends": ("0", "2")},
    "TanhdSourceDown": {"tanhd_source_up" + SOURCE: ("1", "0")},
    "TanhdSourceRejects": {"tanhd_source_rejects_total" + SOURCE: ("5", "6+1")},
    "TanhdCannotPredict": {
        "tanhd_model_can_predict" + MODEL: ("0", "0"),
        "tanhd_model_version" + MODEL: ("0", "3"),
    },
    "TanhdRoundsFailing": {"tanhd_model_round_failed" + MODEL: ("0", "1")},
    "TanhdDrifting": {"tanhd_model_drifting" + MODEL: ("0", "1")},
    "TanhdLearningProblem": {'tanhd_model_problem{model="y",problem="high_error"}': ("0", "1")},
    "TanhdNoBetterThanBaseline": {"tanhd_model_no_better" + MODEL: ("0", "1")},
    "TanhdAnomalies": {"tanhd_model_anomalies_total" + MODEL: ("5", "6+1")},
    "TanhdAlarm": {
        "tanhd_monitor_alarm" + MODEL: ("0", "1"),
        "tanhd_monitor_acknowledged" + MODEL: ("0", "0"),
        'tanhd_monitor_blamed{model="m",channel="flow"}': ("_", "1"),
    },
    "TanhdAlarmStillOpen": {
        "tanhd_monitor_alarm" + MODEL: ("0", "1"),
        "tanhd_monitor_acknowledged" + MODEL: ("0", "1"),
        "tanhd_monitor_alarms_total" + MODEL: ("5", "6+1"),
    },
    "TanhdBriefAlarm": {
        "tanhd_monitor_alarm" + MODEL: ("0", "0"),
        "tanhd_monitor_alarms_total" + MODEL: ("5", "6+1"),
    },
    "TanhdSensorMissing": {
        'tanhd_monitor_missing{model="m",channel="flow"}': ("_", "1"),
        # A monitor that learns a new baseline has a version, and lacks no input.
        'tanhd_monitor_learning{model="new"}': ("1", "1"),
        'tanhd_model_can_predict{model="new"}': ("0", "0"),
        'tanhd_model_version{model="new"}': ("3", "3"),
    },
}


@slow
@needs_prometheus
def test_each_alert_fires_in_its_own_trouble_and_in_no_other_case(tmp_path):
    assert re.findall(r"alert: (\w+)", ALERTS.read_text()) == list(CASES)
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": name, "values": f"{well}x70 {troubled}x70"}
                for name, (well, troubled) in inputs.items()
            ],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "70m", "exp_samples": []},
                {
                    "expr": firing,
                    "eval_time": "140m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
                },
            ],
        }
        for alert, inputs in CASES.items()
    ]
    named = {
        "exp_labels": {"model": "m", "severity": "critical"},
        "exp_annotations": {"summary": "m is in alarm; look at flow"},
    }
    tests[list(CASES).index("TanhdAlarm")]["alert_rule_test"] = [
        {"eval_time": "140m", "alertname": "TanhdAlarm", "exp_alerts": [named]}
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "tests.yml")
