"""Runs the benchmarks, and writes what they print into the pages in docs/benchmarks.

A page names each command in a comment, `<!-- script.py ARGUMENTS -->`, and its output goes between that and the next
`<!-- end -->`. The commands run in the data folder, one at a time, each in a fresh process.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

from common import ROOT, parser
from pdvision.files import write_atomically
from pdvision.threads import THREADS

SCRIPTS = ROOT / "benchmarks"
PAGES = [ROOT / "docs/benchmarks.md", *sorted((ROOT / "docs/benchmarks").glob("*.md"))]
BLOCK = re.compile(r"<!-- (\w+\.py.*?) -->\n.*?<!-- end -->", re.DOTALL)


def machine() -> str:
    """Return the processor's name and the number of threads."""
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    name = re.sub(r"\((R|TM)\)| Processor| CPU", "", named[1] if named else platform.processor())
    threads = "1 thread" if THREADS == 1 else f"{THREADS} threads"
    return f"{name}, {threads}"


def measure(command: str, data: Path) -> str | None:
    """Run one of the pages' commands, and return what it printed, or None if it failed."""
    name, *words = shlex.split(command)
    (script,) = SCRIPTS.rglob(name)
    search_path = os.pathsep.join(filter(None, [str(SCRIPTS), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONUTF8": "1", "PYTHONPATH": search_path}
    run = subprocess.run(
        [sys.executable, script, *words], cwd=data, env=environment, stdout=subprocess.PIPE, encoding="utf-8"
    )
    return run.stdout if run.returncode == 0 else None


def record(page: Path, command: str, output: str) -> None:
    """Replace the command's block on the page."""
    block = f"<!-- {command} -->\n`{command}`, on {machine()}:\n\n{output.strip()}\n\n<!-- end -->"
    text = BLOCK.sub(lambda found: block if found[1] == command else found[0], page.read_text(encoding="utf-8"))
    with write_atomically(page) as file:
        file.write(text.encode())


def main() -> None:
    options = parser(__doc__, "the data sets, laid out as docs/benchmarks.md says")
    options.add_argument("only", nargs="*", help="run only the commands that hold one of these words")
    arguments = options.parse_args()
    commands = {command: page for page in PAGES for command in BLOCK.findall(page.read_text(encoding="utf-8"))}
    chosen = [command for command in commands if not arguments.only or any(word in command for word in arguments.only)]
    if not chosen:
        sys.exit("No command holds those words. The commands are:\n" + "\n".join(commands))
    failed = []
    for command in chosen:
        print(command, flush=True)
        output = measure(command, arguments.folder)
        if output is None:
            failed.append(command)
        else:
            record(commands[command], command, output)
    if failed:
        sys.exit("These failed, and keep their old figures:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
