"""Runs the benchmarks, and writes what they print into docs/benchmarks.md.

That page names each command in a comment, `<!-- script.py ARGUMENTS -->`, and its output goes between that and the next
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

PAGE = ROOT / "docs/benchmarks.md"
BLOCK = re.compile(r"<!-- (\w+\.py.*?) -->\n.*?<!-- end -->", re.DOTALL)


def machine() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    name = re.sub(r"\((R|TM)\)| Processor| CPU", "", named[1] if named else platform.processor())
    return f"{name}, {THREADS} thread{'s' * (THREADS > 1)}"


def with_output(page: str, command: str, output: str) -> str:
    block = f"<!-- {command} -->\n`{command}`, on {machine()}:\n\n{output.strip()}\n\n<!-- end -->"
    return BLOCK.sub(lambda found: block if found[1] == command else found[0], page)


def main() -> None:
    options = parser(__doc__, "the data sets, laid out as that page says")
    options.add_argument("only", nargs="*", help="run only the commands that hold one of these words")
    arguments, failed = options.parse_args(), []
    commands = BLOCK.findall(PAGE.read_text(encoding="utf-8"))
    chosen = [command for command in commands if any(word in command for word in arguments.only or [""])]
    if not chosen:
        sys.exit("No command holds those words. The commands are:\n" + "\n".join(commands))
    for command in chosen:
        print(command, flush=True)
        script, *words = shlex.split(command)
        run = subprocess.run(
            [sys.executable, ROOT / "benchmarks" / script, *words],
            cwd=arguments.folder,
            env=os.environ | {"PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        if run.returncode:
            failed.append(command)
            continue
        page = with_output(PAGE.read_text(encoding="utf-8"), command, run.stdout)
        with write_atomically(PAGE) as file:
            file.write(page.encode())
    if failed:
        sys.exit("These failed, and keep their old figures:\n" + "\n".join(failed))


if __name__ == "__main__":
    main()
