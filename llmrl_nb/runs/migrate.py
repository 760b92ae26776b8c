"""Reading run folders of formats 1 and 2 as if they were of today's. No other file knows of them.

Format 1 has no fingerprint, checksums or copy of the metrics in a checkpoint. Format 2 has no witnesses, and its
digests of code were taken in another way. So such a run is compared by its settings, its data and its sample episodes.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from llmrl_nb import digests
from llmrl_nb.runs.files import read_lines
from llmrl_nb.tasks import PromptTask, Task

FORMAT = 3
STARTING_POINT = "the agent's starting point (its weights, or those of start_from)"
REVISION = "the model's revision"
REPLAYED_TURNS = 16  # whose prompts are compared in an episode, and whose objective in a witness

# Settings that an older run may lack, with the values under which it ran. A missing None needs no entry.
ADDED: dict[str, Any] = {
    "task.random_rewards": False,
    "task.split_rule": 1,
    "agent.thinking": False,
    "agent.marker": "Action:",
    "algorithm.length_cost": 0.0,
    "algorithm.per": "step",
    "algorithm.token_lam": 0.98,
    "algorithm.replay": 0,
    "algorithm.max_ratio": 2.0,
    "algorithm.group_baseline": "mean",
    "algorithm.divide_by_std": True,
    "algorithm.average_over": "token",
    "algorithm.ratio_per": "token",
    "algorithm.redraws": 0,
    "algorithm.mask_cut_off": False,
    "algorithm.cut_off_penalty": 0.0,
    "algorithm.teacher_share": 1.0,
    "train.eval_samples": 1,
    "train.teacher_skill": 0.0,
    "train.afterthought": False,
}
CORRECTIONS = ("task.time_counts",)  # of a wrong result. An older run takes whichever value is asked for


def config(folder: Path, saved: dict[str, Any]) -> dict[str, Any]:
    """Its `format` still says which one the folder has."""
    if saved["format"] == FORMAT:
        return saved
    identity = digests.of_text(f"{folder} {(folder / 'config.json').stat().st_mtime_ns}")
    # A writing task's own limit was recorded as if it were the agent's.
    is_tasks_limit = saved["agent"].get("max_new_tokens") == saved["task"].get("reply_tokens")
    added = {"id": identity, "prompt_format": 1, "scored_set": "", "has_token_limit": not is_tasks_limit}
    system_prompt = saved["task"].get("system_prompt", "").replace("{calculator}", "")
    limits = {name: saved["task"][name] for name in ("reply_tokens", "stop") if name in saved["task"]}
    added["framing"] = {"system_prompt": system_prompt, **limits}
    return saved | {name: value for name, value in added.items() if name not in saved}


def added_settings(settings: dict[str, Any], like: dict[str, Any]) -> dict[str, Any]:
    """`settings`, by dotted name, with those of `like` that they are too old to have."""
    added = {name: ADDED.get(name, value) for name, value in like.items() if name in ADDED or name in CORRECTIONS}
    return settings | {name: value for name, value in added.items() if name not in settings}


def with_its_split(task: Task, saved_config: dict[str, Any]) -> Task:
    """An older run keeps the split that it had."""
    rule = saved_config["task"].get("split_rule", ADDED["task.split_rule"])
    return task.with_options(split_rule=rule) if task.settings.get("split_rule", rule) > rule else task


def fingerprint(saved: dict[str, Any] | None) -> dict[str, Any]:
    """An `is_partial` record says nothing of the parts that it lacks."""
    if saved and "state" in saved:
        return saved
    parts, older_code = {}, {}
    for name, part in (saved["parts"] if saved else {}).items():
        if "file" in part and name not in (saved or {}).get("files_written", ()):
            parts[name] = ["file", part["file"]]
        elif name in (STARTING_POINT, REVISION):
            parts[name] = ["value", part["value"]]
        elif "code" in part:  # which only another run of format 2 can be compared with
            older_code[name] = part["code"]
    return {"parts": parts, "older_code": older_code, "state": [], "files": {}, "is_partial": True}


def witnesses(folder: Path, saved_config: dict[str, Any]) -> list[dict[str, Any]]:
    """From the sample episodes of its last evaluation, unless a change has been accepted since."""
    if saved_config["format"] == FORMAT:
        return []
    updates = saved_config["train"]["updates"]
    episodes, progress = read_lines(folder / "episodes/after.jsonl"), (max(updates - 1, 0), updates)
    if not episodes and "changes" not in saved_config:
        episodes, progress = read_lines(folder / "episodes/before.jsonl"), (0, updates)
    if not episodes:
        return []
    prompts = [turn["prompt"] for episode in episodes for turn in episode["turns"][:REPLAYED_TURNS] if turn["prompt"]]
    rewards = [[turn["reward"], turn["shaping"]] for episode in episodes for turn in episode["turns"]]
    outcome = {"prompts": " ".join(map(digests.of_text, prompts)), "rewards": rewards}
    return [{"episodes": episodes, "progress": progress, "outcome": outcome, "is_repeatable": True}]


def cell_inputs(record: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """From a sweep's cell.json. An older one has only its "profile", so those of `settings` that it lacks pass."""
    inputs = record.get("inputs", {})
    older = {name: inputs.get("profile", {}).get(name, value) for name, value in settings.items()}
    return {"settings": older} | inputs


def rows(checkpoint: Path, update: int) -> list[dict[str, Any]]:
    """The metrics up to a checkpoint. One of format 1 has no copy of its own."""
    copy = checkpoint / "metrics.jsonl"
    return read_lines(copy if copy.exists() else checkpoint.parents[1] / "metrics.jsonl")[:update]


def changed_attributes(state: dict[str, Any], algorithm: Any) -> dict[str, Any]:
    """The first and the latest value of each, from a state.json. An older one holds the KL's coefficient alone."""
    if algorithm.kl_target and state.get("kl"):
        return {"kl": (str(algorithm.kl), str(state["kl"]))}
    return dict(state.get("algorithm", {}))


def check_base(checkpoint: Path, saved_config: dict[str, Any], saved_fingerprint: dict[str, Any], model: Any) -> None:
    """An older checkpoint does not name its base weights, but its run names their files or their revision."""
    _, saved_files = saved_fingerprint["parts"].get("agent.model", (None, None))
    if saved_files and model.source_files:
        is_same = saved_files == digests.of_stamped_files(model.source_files)
    else:
        is_same = (
            not (saved_config["model_revision"] and model.revision) or saved_config["model_revision"] == model.revision
        )
    if not is_same:
        raise ValueError(
            f"{checkpoint} was trained on other base weights than {model.name} holds now. Use the model that it was "
            f"trained on: {saved_config['agent']['model']}, at revision {saved_config['model_revision']}."
        )


def taught(saved_config: dict[str, Any], task: Task | None) -> frozenset[str]:
    """An older checkpoint has no record of what it was taught, so that is its task's training rows."""
    settings = saved_config["task"]
    with suppress(OSError, ValueError):  # its files are gone
        if task is None and "rewards" in settings and settings.get("data"):
            task = PromptTask(settings["data"], settings["test"], settings["validation"], rewards=[lambda reply: 0])
        if task is not None:
            return with_its_split(task, saved_config).training_prompts()
    return frozenset()
