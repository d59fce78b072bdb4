"""A Git repository with the example's gate and an app, served on the loopback address."""

import csv
import gzip
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bakeoff_core import kubeyaml
from tests.client.test_gitops import EXAMPLES, read
from tests.e2e.cluster import config_map, manifest

# The model repeats its prompt, so these two get every ticket right and most of them wrong.
_TEAMS = {
    row["ticket"]: row["team"] for row in csv.DictReader((EXAMPLES / "gate/tickets.csv").read_text().splitlines())
}
GOOD = f"{{{{ {_TEAMS!r}[ticket] }}}}"
BAD = "{{ 'billing' if ticket }}"


def model_secret(url):
    """The one that the example's gate names."""
    return manifest("Secret", "openai", "v1", stringData={"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url})


class Repository:
    def __init__(self, folder):
        self.folder = shutil.copytree(EXAMPLES, folder)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments, given=None):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, input=given, capture_output=True, check=True).stdout

    def write(self, name, body):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(kubeyaml.dump(body))

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=Release")
        return self.git("rev-parse", "HEAD").decode().strip()

    def release(self, version, prompt):
        """One commit that moves the gate and the app to this version."""
        [experiment] = read("gate/experiment.yaml")
        experiment["spec"]["variants"][1]["version"] = version
        self.write("gate/experiment.yaml", experiment)
        (self.folder / "gate/prompt.txt").write_text(prompt)
        self.write("app/app.yaml", config_map("app", {"version": version}))
        return self.commit()

    def revert(self):
        self.git("revert", "--no-commit", "HEAD")
        return self.commit()

    @contextmanager
    def served(self):
        """Gives its URL."""
        git = self.git

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                references = git("upload-pack", "--stateless-rpc", "--advertise-refs", ".")
                self.reply("advertisement", b"001e# service=git-upload-pack\n0000" + references)

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                # A shallow clone's first request ends before the client has chosen, which git reports as an error.
                try:
                    self.reply("result", git("upload-pack", "--stateless-rpc", ".", given=body))
                except subprocess.CalledProcessError as error:
                    self.reply("result", error.stdout)

            def reply(self, kind, body):
                self.send_response(200)
                self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}/releases.git"
            server.shutdown()
