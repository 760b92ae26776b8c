"""The training loop: play some episodes, learn from them, and record what happened. `rl.train` runs this one."""

from llmrl_nb.episodes import Episode
from llmrl_nb.learning.algorithms import Group, groups_of
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.learning.supervised import imitate_in_update
from llmrl_nb.rollout import bootstrap, play, starts
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task
from llmrl_nb.training.horizon import RunningGames
from llmrl_nb.training.imitation import examples_to_imitate, imitates, wander
from llmrl_nb.training.resume import Checkpoints
from llmrl_nb.training.writer import Writer

REDRAWN_GROUPS_FROM = 2**32  # the groups of each further round are numbered apart, so that their starts are new


class Loop:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.agent = writer.agent
        self.algorithm = writer.request.algorithm
        self.player = self.algorithm.player(self.agent)  # the agent itself, unless a teacher plays for it
        self.seed: int = writer.settings["seed"]
        self.ranks = writer.ranks  # the processes that train together. Usually there is one
        self.games = RunningGames(self.seed, self.ranks)  # for an algorithm with a horizon
        self.checkpoints = Checkpoints(writer, self.games)

    def train(self) -> None:
        with self.checkpoints.saving_if_stopped():
            self.learner = self.checkpoints.begin_or_resume()
            self.algorithm = self.learner.algorithm
            for update in self.writer.updates():
                self._one_update(update)
            self.writer.finish()

    def _one_update(self, update: int) -> None:
        task = self.writer.request.stages.task(update, self.writer.run.config)
        if self.algorithm.horizon:
            episodes, finished = self.games.play(self.player, self.agent, task, self.algorithm)
            selected = [episode for group in self.algorithm.select(groups_of(episodes)) for episode in group]
        else:
            episodes, selected = self.play(task, update)
            finished = episodes
        self.writer.note_episodes(task, episodes, finished)
        metrics = self.learn(selected, update)
        if imitates(task, self.algorithm):
            metrics |= self.imitate(task, finished, update, metrics["lr"], sum(len(each.turns) for each in episodes))
        self.writer.record(metrics, self.checkpoints.keep)

    def play(self, task: Task, update: int) -> tuple[list[Episode], list[Episode]]:
        """All the episodes that were played, and those to learn from.

        Most algorithms play one round and select every group. With `redraws`, more take the place of those left out.
        """
        algorithm, count = self.algorithm, self.algorithm.episodes or 0
        episodes: list[Episode] = []
        selected: list[Group] = []
        for round_number in range(algorithm.redraws + 1):
            first = update * count + round_number * REDRAWN_GROUPS_FROM * algorithm.group_size
            numbers = range(first, first + count - len(selected) * algorithm.group_size)
            played = play(self.player, task, starts(self.seed, self.ranks.share(numbers), algorithm.group_size, task))
            if algorithm.needs_last_values:
                bootstrap(self.agent, task, played)
            played = self.ranks.gather_episodes(played, task)
            episodes += played
            selected += algorithm.select(groups_of(played))
            if len(selected) >= count // algorithm.group_size:
                break
        if not (selected or algorithm.is_users("select")):  # all tied, but a KL penalty and an entropy bonus apply
            return episodes, episodes[:count]
        return episodes, [episode for group in selected for episode in group]

    def learn(self, episodes: list[Episode], update: int) -> dict[str, float]:
        algorithm, learner = self.algorithm, self.learner
        lr = (algorithm.lr or 0.0) * schedule(update, self.writer.settings["updates"])
        seed = derive("minibatches", self.seed, update)
        metrics = learner.update(episodes, lr, seed, on_policy=self.player is self.agent)
        if algorithm.refresh and (update + 1) % algorithm.refresh == 0:
            learner.reference = self.agent.model.snapshot()
        if algorithm.whiten_every and (update + 1) % algorithm.whiten_every == 0:
            learner.optimiser.whitening = {}  # so the next update measures it again, on what the agent sees now
        return metrics | {"lr": lr}

    def imitate(self, task: Task, finished: list[Episode], update: int, lr: float, played: int) -> dict[str, float]:
        """By default a game gives at most as many examples as turns were `played`, so that it costs no more than RL."""
        algorithm, seed = self.algorithm, derive("imitation", self.seed, update)
        tasks_to_wander = self.writer.request.stages.tasks if algorithm.imitate == "hindsight" else []
        wanderings = wander(tasks_to_wander, algorithm.wanderings or 0, seed)
        most_states = algorithm.imitated or played
        examples = examples_to_imitate(self.agent, task, algorithm, finished + wanderings, most_states, seed)
        metrics = {"imitation_share": len(examples) / (len(examples) + played)}
        if examples:
            minibatches = algorithm.minibatches * max(len(examples) // played, 1)  # about as large as RL's
            metrics["imitation_loss"] = imitate_in_update(self.learner, examples, minibatches, lr, seed)
        if wanderings:
            metrics["wandering_steps"] = sum(len(episode.turns) for episode in wanderings)
        return metrics
