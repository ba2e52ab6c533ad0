"""Follows a guide of docs/guides in a practice shell, as a reader does."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from harness import BIN, DEADLINE_SECONDS, ROOT, free_port

GUIDES = sorted(set((ROOT / "docs/guides").glob("*.md")) - {ROOT / "docs/guides/README.md"})
PLC_PORT = "5020"
SEPARATOR = "--- the next command ---\n"


def read_guide(text):
    """A script that saves the guide's files and runs its commands, and what each is shown to print."""
    script, shown = "", []
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        file = re.match(r"[;#] (\S+\.(?:ini|py))\n", block)
        if file:
            script += f"cat >{file[1]} <<'END_OF_FILE'\n{block}END_OF_FILE\n"
        elif language == "console":
            for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
                # A reader would take a moment before the next command.
                pause = "sleep 1\n" if command.endswith("&") else ""
                script += f"printf -- '{SEPARATOR}'\n{command}\n{pause}"
                shown.append((command, output))
    return script, shown


def follow(script, folder):
    """Returns what each command printed. Every command must work."""
    path = folder / "guide.sh"
    path.write_text(script.replace(PLC_PORT, str(free_port())))
    variables = {
        "TANHD_BIN": str(BIN),
        "TMPDIR": str(folder),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    with (folder / "output").open("w") as output:
        shell = subprocess.Popen(
            [ROOT / "examples/practice", "bash", "-e", path],
            env={**os.environ, **variables},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = shell.wait(DEADLINE_SECONDS)
        finally:
            subprocess.run(["pkill", f"-{signal.SIGTERM.value}", "-g", str(shell.pid)], check=False)
    printed = (folder / "output").read_text()
    assert status == 0, printed
    return printed.split(SEPARATOR)[1:]
