"""Checkpoints: everything that the next update depends on, in safetensors and JSON."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from llmrl_nb.episodes import Episode
from llmrl_nb.learning.update import Learner, Sample
from llmrl_nb.runs.files import (
    discard,
    episode_from,
    read_json,
    read_lines,
    replacing,
    turn_from,
    write_json,
    write_lines,
)
from llmrl_nb.runs.run import FORMAT, checkpoints_in

KEEP = 2


def save(run: Path, learner: Learner, state: dict[str, Any], unfinished: list[Episode], caches: list[Any]) -> None:
    """Write the checkpoint whole, and only then prune the old ones. `caches` has each rank's cache history."""
    parts = {"optimiser": learner.optimiser.state(), "reference": learner.reference}
    parts["whitening"] = learner.optimiser.whitening
    parts |= {f"cache{rank}": cache for rank, cache in enumerate(caches)}
    tensors = {f"{part}:{name}": tensor.contiguous() for part, own in parts.items() for name, tensor in own.items()}
    try:
        with replacing(run / "checkpoints" / f"update-{state['update']:06d}") as draft:
            draft.mkdir()
            learner.agent.model.save(draft)
            save_file(tensors, draft / "training.safetensors")
            if learner.buffer:
                write_lines(draft / "buffer.jsonl", learner.buffer)
            write_json(draft / "state.json", {"format": FORMAT, **state, "kl": learner.kl, "unfinished": unfinished})
    except (OSError, SafetensorError) as error:
        raise OSError(
            f"Could not write a checkpoint in {run} ({error}). The earlier ones are intact: "
            "free some disk space and run the same call again to resume."
        ) from error
    for old in checkpoints_in(run)[:-KEEP]:
        pruned = old.with_name(".pruned")  # renamed first, so that a kill leaves no half of a checkpoint
        discard(pruned)
        discard(old.replace(pruned))


def restore(folder: Path, learner: Learner) -> tuple[dict[str, Any], list[Episode]]:
    """Put the learner back as it was, and return the saved state and the unfinished episodes."""
    model = learner.agent.model
    model.load(folder)
    parts: dict[str, dict[str, Any]] = {}
    for label, tensor in load_file(folder / "training.safetensors").items():
        part, name = label.split(":")
        parts.setdefault(part, {})[name] = tensor.clone()
    learner.optimiser.restore(parts.get("optimiser", {}))
    learner.reference, learner.optimiser.whitening = (
        {name: tensor.to(model.device) for name, tensor in parts.get(part, {}).items()}
        for part in ("reference", "whitening")
    )
    model.forget(replay=parts.get(f"cache{learner.ranks.rank}"))
    state = read_json(folder / "state.json")
    learner.kl = state.pop("kl")
    learner.buffer = [Sample(turn_from(turn), *rest) for turn, *rest in read_lines(folder / "buffer.jsonl")]
    del state["format"]
    return state, [episode_from(record) for record in state.pop("unfinished")]
