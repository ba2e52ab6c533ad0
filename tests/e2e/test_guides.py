"""Each guide's commands work, and print what the guide shows."""

import re

import pytest
from guides import GUIDES, follow, read_guide
from harness import ROOT, slow
from manual import skip_if_sanitized

pytestmark = slow


def words_of(text):
    """What stays the same from run to run, and from one processor to another."""
    return set(re.findall(r"[A-Za-z]{3,}", re.sub(r"cpu-\w+.*|  waiting for .*", "", text)))


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_shows_what_its_commands_print(guide, daemon_folder, monkeypatch):
    if guide.stem == "python":
        skip_if_sanitized()
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    text = guide.read_text()
    assert "![" in text
    script, shown = read_guide(text)
    printed = follow(script, daemon_folder)
    assert len(printed) == len(shown) > 3
    for (command, expected), output in zip(shown, printed):
        assert words_of(expected) <= words_of(output), f"$ {command}\n{output}"
        assert expected or not output, f"$ {command}\n{output}"
    assert not list(daemon_folder.glob("tanhd-practice.*"))
