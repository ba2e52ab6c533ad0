"""The examples of docs/python.md, as one program."""

import pandas as pd
import pytest
from manual import NOX_MODEL, code_blocks, skip_if_sanitized, write_turbine


@pytest.mark.filterwarnings("ignore:trained on")
def test_the_examples_work_in_turn(start_daemon, monkeypatch, tmp_path, capsys):
    skip_if_sanitized()
    daemon = start_daemon(NOX_MODEL)
    daemon.ctl("import", write_turbine(tmp_path / "turbine.csv", 24 * 60))
    daemon.wait_for_version("nox")
    table = pd.read_csv(tmp_path / "turbine.csv")
    table["time"] = pd.to_datetime(table["time"], unit="s") + pd.Timedelta(hours=1)  # In Madrid.
    table.to_csv(tmp_path / "turbine.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TANHD_SOCKET", str(daemon.socket))

    names = {}
    for block in code_blocks("python.md", "python"):
        exec(block, names)  # noqa: S102
    assert names["nox"].value == pytest.approx(75.4, abs=1)
    assert names["february"].shape == (27 * 24 + 1, 2)
    assert "no prediction:" in capsys.readouterr().out
    assert "adopt" in [each["cause"] for each in daemon.client.ok("history", model="nox")["rounds"]]
    assert names["result"].scores.loc["NOX", "mae"] < 0.1 and (tmp_path / "nox.html").exists()
