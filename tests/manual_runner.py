"""Running the examples, and the Python blocks of the README and docs, as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NEIGHBOUR_PAGES = [
    ROOT / "docs" / name
    for name in ("coming-from.md", "interop/into-jvec.md", "interop/out-of-jvec.md", "tutorial.md")
]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


def run(path, folder):
    """Run a script, or a page's blocks in order as one program. Return what it printed."""
    if path.name in ("tutorial.md", "robots.md"):
        return follow(path, folder)
    if path.suffix == ".md":
        (folder / "page.py").write_text("\n".join(blocks(path)))
        path = folder / "page.py"
    result = subprocess.run(
        [sys.executable, path], cwd=folder, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def follow(page, folder):
    """Save each block whose first line names a file, and run the shell blocks."""
    path, script = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", ""
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if kind == "sh":
            script += text
        elif kind != "text":
            (folder / text.partition("\n")[0].removeprefix("# ")).write_text(text)
    (folder / "examples").symlink_to(ROOT / "examples")
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "timeout": 600}
    result = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout
