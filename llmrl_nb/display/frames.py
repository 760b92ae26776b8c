"""An episode's pictures, redrawn from its seed and actions."""

import base64
import io
import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from PIL import Image

from llmrl_nb.episodes import Episode

WIDTH = 300


class Frames:
    """`frames[t]` is a data URI of what the agent faced at turn t, or None if the task draws nothing."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.drawn: dict[int, Image.Image | None] = {}
        self.position, self.replay = 0, self._replay()

    def _replay(self) -> Iterator[Any]:
        """The environment before each turn, and after the last."""
        task = self.episode.task
        if task is None or "rgb_array" not in task.make_env().metadata.get("render_modes", ()):
            return
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame draws without a screen or a sound card
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        env = task.make_env(render_mode="rgb_array")
        env.reset(seed=self.episode.seed)
        yield env
        for turn in self.episode.turns:
            if turn.action is not None:
                env.step(turn.action)
            yield env

    def image(self, turn: int) -> Image.Image | None:
        if turn not in self.drawn:
            if turn < self.position:
                self.position, self.replay = 0, self._replay()
            env = next(islice(self.replay, turn - self.position, None), None)
            self.position = turn + 1
            self.drawn[turn] = None if env is None else _shrink(env.render())
        return self.drawn[turn]

    def __getitem__(self, turn: int) -> str | None:
        if (image := self.image(turn)) is None:
            return None
        image.save(buffer := io.BytesIO(), format="png", optimize=True)
        return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _shrink(pixels: Any) -> Image.Image:
    image = Image.fromarray(pixels)
    image.thumbnail((WIDTH, WIDTH))
    return image.quantize(32, Image.Quantize.FASTOCTREE)
