"""A sweep on a real one-node SLURM, on loopback. As root: apt-get install slurmctld slurmd slurm-client munge."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from shutil import which

import pytest
import torch
from helpers import final_weights, free_port, timeless

import llmrl_nb as rl

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not which("slurmctld") or os.geteuid() != 0, reason=__doc__)]

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmctldParameters=preempt_send_user_signal
KillWait=5
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=1 RealMemory=8000
PartitionName=cheap Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
SWEEP = """
notebook: 01_cartpole
parameters: {{profile: smoke, model: {model}, algorithm: ppo, updates: 60, algorithm.horizon: 16}}
arms:
  good: {{}}
  bad: {{model: ./no/such/model}}
slurm: {{minutes: 15, cpus: 1, memory_gb: 2, partition: cheap}}
"""


def output(*command):
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stdout


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, output("squeue") + output("sinfo")
        time.sleep(0.2)


@pytest.fixture
def cluster(monkeypatch):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        text = CONFIG.format(host=socket.gethostname().split(".")[0], ports=[free_port(), free_port()], folder=folder)
        (folder / "slurm.conf").write_text(text, encoding="utf-8")
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        munge = [
            "munged",
            "--foreground",
            "--force",
            *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items()),
        ]
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
            wait_for((folder / "munge.socket").exists, 30)
        stack.callback(output, "scancel", "--user=root")
        wait_for(lambda: "idle" in output("sinfo"), 60)
        yield


def test_a_preempted_job_is_requeued_and_ends_as_a_local_run_does(cluster, tiny_folder):
    Path("sweep.yaml").write_text(SWEEP.format(model=tiny_folder()), encoding="utf-8")
    command = [sys.executable, "-m", "llmrl_nb", "sweep", "sweep.yaml"]
    with subprocess.Popen([*command, "--slurm", "--out", "there"], stdout=subprocess.PIPE, encoding="utf-8") as sweep:
        try:
            wait_for(lambda: any(Path("there").glob("good/run/main/checkpoints/update-00001*")), 300)
            subprocess.run(["sbatch", "--wait", "--partition=urgent", "--wrap=true"], check=True, timeout=300)
            assert not rl.load_run("there/good/run/main").finished
            assert "Restarts=1" in output("scontrol", "show", "jobs")
            printed, _ = sweep.communicate(timeout=900)
        finally:
            sweep.terminate()
    assert sweep.returncode == 1
    assert "good/run: finished" in printed and "bad/run: FAILED: ValueError: Could not load the model" in printed
    subprocess.run([*command, "--out", "here", "--parallel", str(os.cpu_count())], check=False)  # one thread, as there
    here, there = (rl.load_run(f"{place}/good/run/main") for place in ("here", "there"))
    assert torch.equal(final_weights(here.path), final_weights(there.path))
    assert timeless(here).equals(timeless(there))
