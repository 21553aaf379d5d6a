"""Draw the README's pictures from real runs of `kubewright dev` and `kubewright verify`.

`make pictures` runs this. The output is shown as it was printed, except that the folders in the
paths that `dev` prints are left out, and the labels of the finding are coloured.
"""

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs/images"
KUBEWRIGHT = [sys.executable, "-m", "kubewright"]
COLUMNS = 108
DEV_TIMEOUT = 180

SAMPLES = """\
apiVersion: demo.example.com/v1
kind: HelloApp
metadata: {name: shop}
spec: {image: "nginx:1.29", size: 3}
---
apiVersion: demo.example.com/v1
kind: HelloApp
metadata: {name: blog}
spec: {image: "nginx:1.29"}
"""

# Rich's own template loads a font from the internet. This one uses the reader's monospace font.
SVG = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{
  font-family: Menlo, Consolas, "DejaVu Sans Mono", monospace;
  font-size: {char_height}px;
}}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""

CURSOR_UP = "\x1b[1A"
ERASE_LINE = "\x1b[2K"
SHOW_OR_HIDE_CURSOR = re.compile(r"\x1b\[\?25[hl]")


def screen(output: str) -> Text:
    """Return what a terminal shows after this output, in which `dev` redraws its table."""
    lines = [""]
    output = SHOW_OR_HIDE_CURSOR.sub("", output).replace("\r", "")
    for piece in re.split(f"(\n|{re.escape(CURSOR_UP)}|{re.escape(ERASE_LINE)})", output):
        if piece == "\n":
            lines.append("")
        elif piece == CURSOR_UP:
            lines.pop()
        elif piece == ERASE_LINE:
            lines[-1] = ""
        else:
            lines[-1] += piece
    return Text.from_ansi("\n".join(lines))


def without_folders(output: str) -> str:
    """Shorten the paths in the `export` lines, which are different on each machine."""
    return re.sub(r"(export \w+=)/\S*/", r"\1.../", output)


def run_dev(folder: Path) -> Text:
    """Run the README's example until both samples are Ready, and return the screen."""
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[0]
    (folder / "demo.py").write_text(example)
    (folder / "samples").mkdir()
    (folder / "samples/apps.yaml").write_text(SAMPLES)
    log = folder / "output"
    terminal = {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": str(COLUMNS), "NO_COLOR": ""}
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*KUBEWRIGHT, "dev", "demo.py"],
            cwd=folder,
            env=os.environ | terminal,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        deadline = time.monotonic() + DEV_TIMEOUT
        while True:
            shown = screen(without_folders(log.read_bytes().decode(errors="replace")))
            ready_rows = re.findall(r"(?m)^HelloApp .* True +Reconciled", shown.plain)
            if len(ready_rows) == 2:
                return shown
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The samples did not become Ready:\n{shown.plain}")
            time.sleep(0.5)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()


def run_verify() -> Text:
    """Verify the operator in tools/demo, which has a bug, and return the report."""
    command = [*KUBEWRIGHT, "verify", "buckets.py", "-x"]
    result = subprocess.run(command, cwd=ROOT / "tools/demo", capture_output=True, text=True)
    if result.returncode != 1:  # `verify` exits with 1 if it has a finding.
        sys.exit(f"verify did not report a finding:\n{result.stdout}{result.stderr}")
    report = Text(result.stdout.rstrip())
    report.highlight_regex(r"\A.*", "bold bright_red")
    report.highlight_regex(r"(?m)^  [A-Z][^:]*:", "cyan")
    return report


def draw(name: str, command: str, output: Text) -> None:
    """Write a picture of a terminal in which this command printed this output."""
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ {command}", "bold"))
    console.print(output)
    picture = console.export_svg(title="", code_format=SVG, unique_id=name)
    (IMAGES / f"{name}.svg").write_text(picture, encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        draw("dev", "kubewright dev demo.py", run_dev(Path(folder)))
    draw("verify", "kubewright verify buckets.py -x", run_verify())


if __name__ == "__main__":
    main()
