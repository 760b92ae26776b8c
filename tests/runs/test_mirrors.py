"""Weights & Biases offline, and the Hub against a stand-in on loopback."""

import base64
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

import pytest
import torch
from helpers import Lamp, final_weights, stopping_at

import llmrl_nb as rl

SHA = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """As much of the Hub's HTTP interface as one repository needs."""

    def answer(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else data)

    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), f"{self.server.address}/me/agent"
        if "repos/create" in self.path:
            self.server.created = json.loads(body)
            return self.answer({"url": address})
        if "preupload" in self.path:
            files = json.loads(body)["files"]
            return self.answer({"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in files]})
        if "/commit/" in self.path:
            files = [row["value"] for row in map(json.loads, body.splitlines()) if row["key"] == "file"]
            self.server.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            return self.answer({"commitUrl": f"{address}/commit/{SHA}", "commitOid": SHA})
        return self.answer({})

    def do_GET(self):
        path, files = urlparse(self.path).path, self.server.files
        if "me/agent" not in path:
            return self.answer({"error": "Repository not found"}, 404, X_Error_Code="RepoNotFound")
        if found := re.search("/resolve/[^/]+/(.+)", path):
            return self.answer(files[found[1]], X_Repo_Commit=SHA, ETag=hashlib.sha1(files[found[1]]).hexdigest())
        if "/tree/" in path:
            listing = [
                {"path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()} for name, data in files.items()
            ]
            return self.answer([entry | {"type": "file"} for entry in listing])
        return self.answer({"id": "me/agent", "sha": SHA, "siblings": [{"rfilename": name} for name in files]})

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.address = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_push_to_the_hub_and_start_from_it(tiny, hub, tmp_path):
    rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=8), 2, run_dir="run", progress=False)
    code = """
import sys, pytest, llmrl_nb as rl
print(rl.load_run("run").push_to_hub("me/agent"))
arguments = rl.Agent(sys.argv[1], seed=7), rl.make_task("blackjack"), rl.PPO(), 0
rl.train(*arguments, run_dir="next", start_from="me/agent")
with pytest.raises(FileNotFoundError, match="neither a folder nor a repository"):
    rl.train(*arguments, start_from="me/missing")
"""
    variables = {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path / "hf"), "HF_TOKEN": "stand-in"}
    variables |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0", "HF_HUB_CACHE": str(tmp_path / "hf/hub")}
    subprocess.run([sys.executable, "-c", code, tiny.name], env=os.environ | variables, check=True, timeout=300)
    assert set(hub.files) == {"README.md", "adapter_config.json", "adapter_model.safetensors", "value_head.safetensors"}
    assert hub.created.get("private") or hub.created["visibility"] == "private"
    card = hub.files["README.md"].decode()
    assert "library_name: peft" in card and "| After |" in card and tiny.name not in card
    assert torch.equal(final_weights("run"), final_weights("next"))


def test_wandb_mirrors_every_update_across_a_resume(tiny, tmp_path, monkeypatch):
    import wandb

    logged, log = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, row, step: logged.append((run.id, row)) or log(run, row, step))
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))

    def train():
        options = {"run_dir": "run", "checkpoint_every": 2, "wandb": "course", "progress": False}
        return rl.train(rl.Agent(tiny), Lamp(), rl.PPO(), 4, **options)

    with pytest.raises(KeyboardInterrupt), stopping_at(3):
        train()
    run = train()
    wandb.teardown()
    assert len({identity for identity, _ in logged}) == 1
    assert {row["update"]: row["mean_return"] for _, row in logged} == dict(enumerate(run.metrics["mean_return"], 1))
    assert b"mean_return" in max(run.path.glob("wandb/offline-run-*/*.wandb")).read_bytes()


def test_nothing_leaves_the_machine_unless_asked(tiny_folder, monkeypatch):
    tried = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: tried.append(address) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: tried.append(address))
    run = rl.train(rl.Agent(tiny_folder()), Lamp(), rl.PPO(), 1, progress=False)
    run.load_agent()
    assert not tried and not (run.path / "wandb").exists()
