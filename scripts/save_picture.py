"""python scripts/save_picture.py: draw the README's picture from the saved studies."""

from pathlib import Path

from llmrl_nb.analysis.comparison import compare
from llmrl_nb.display.plots import COLOURS, Plot, dress

ROOT = Path(__file__).resolve().parents[1]
PANELS = {
    "CartPole, GRPO": ("cartpole", "grpo"),
    "Blackjack, PPO": ("blackjack", "ppo"),
}


def main() -> None:
    figure = Plot(9, 3.2)
    for axes, (title, (study, arm)) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for run in compare(ROOT / "data" / "runs" / study).arms[arm].values():
            axes.plot(run.metrics["seconds"], run.metrics["mean_return"], color=COLOURS[0], alpha=0.8)
        dress(axes, "seconds", "mean_return", run.baselines, legend=False)
        axes.set_title(title)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.22), fontsize="small")
    figure.savefig(ROOT / "docs" / "learning.png", dpi=100)


if __name__ == "__main__":
    main()
