"""Use an installed WEBSOM as a new user would, in an empty directory outside the checkout.

Run it with the Python of the installation: a venv's, a uv tool's or pipx's. It adds extras.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import websom

COMMAND = Path(sys.executable).with_name("websom")
OPENER = build_opener(ProxyHandler({}), HTTPCookieProcessor())
FILES = {
    "otter.txt": "The otter swims in the river and eats fish.",
    "rocket.md": "# Rockets\n\nA rocket carries the satellite into orbit.",
    "bread.html": "<title>Bread</title><p>Knead the dough and bake it.</p>",
    "rows.jsonl": '{"id": "trout", "text": "A trout is a fish of the river."}\n',
}


def run_command(*arguments):
    return subprocess.check_output([COMMAND, *arguments], text=True, timeout=600)


def fetch_text(url):
    with OPENER.open(url, timeout=300) as response:
        return response.read().decode()


def follow_hint(*arguments):
    """Run a command that lacks an extra, and then the install command that it prints."""
    result = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=600)
    hint = re.search(r'(?:uv pip|pipx|\S+ -m pip) (?:install|inject) [^"]*"[^"]+"', result.stderr)
    assert hint, result.stderr
    print(hint[0], flush=True)
    subprocess.run(hint[0], shell=True, check=True, stdout=subprocess.DEVNULL)


def check_extras():
    follow_hint("map", "map.png")
    run_command("map", "map.png")

    follow_hint("mcp")
    subprocess.run([COMMAND, "mcp"], stdin=subprocess.DEVNULL, check=True, timeout=600)

    Path("notes/rows.parquet").write_bytes(b"PAR1")
    follow_hint("index")
    script = "import pyarrow as a, pyarrow.parquet as q; q.write_table(a.table(%r), %r)"
    rows = {"id": ["walrus"], "text": ["A walrus rests on the ice."]}
    subprocess.run([sys.executable, "-c", script % (rows, "notes/rows.parquet")], check=True)
    run_command("index")
    assert "walrus" in json.loads(run_command("search", "ice", "--json"))["hits"][0]["id"]

    follow_hint("retrain", "--scheduler", "no-port")
    subprocess.run([sys.executable, "-c", "import distributed"], check=True)


def main(checkout):
    package = Path(websom.__file__).parent
    assert not package.is_relative_to(checkout), "this is the checkout, not an installed copy"
    tracked = subprocess.check_output(
        ["git", "ls-files", "websom", "webui", "corpora"], cwd=checkout, text=True
    )
    missing = [f for f in tracked.split() if not (package / f.removeprefix("websom/")).exists()]
    assert not missing, f"not installed: {missing}"

    Path("notes").mkdir()
    for name, text in FILES.items():
        Path("notes", name).write_text(text)
    run_command("index", "notes")
    assert json.loads(run_command("info", "--json"))["documents"] == len(FILES)
    assert json.loads(run_command("search", "otters", "--json"))["hits"][0]["id"] == "otter.txt"
    run_command("map", "map.html")
    assert "_WEBSOM_COMPLETE" in run_command("completion", "zsh")

    command = [COMMAND, "serve", "notes", "--watch", "--no-open", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().decode().strip()
            fetch_text(url)  # exchanges the token in the link for a cookie
            hits = json.loads(fetch_text(urljoin(url, "api/search?q=dough")))["hits"]
            assert hits[0]["title"] == "Bread"
            page = fetch_text(urljoin(url, "?q=satellite"))
            assert "Rockets" in page
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css)\b[^"]*)"', page)
            assert assets and all(fetch_text(urljoin(url, asset)) for asset in assets)

            Path("notes/narwhal.txt").write_text("The narwhal has a tusk.")
            deadline = time.monotonic() + 300
            while "narwhal.txt" not in fetch_text(urljoin(url, "api/search?q=tusk")):
                assert time.monotonic() < deadline, "--watch did not index the new file"
                time.sleep(0.5)
        finally:
            server.terminate()
    check_extras()
    print("The installed copy indexes, searches, serves and watches, and its hints add the extras.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
