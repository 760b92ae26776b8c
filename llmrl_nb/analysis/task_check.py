"""rl.check_task: play a task briefly, and report its likely mistakes."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from gymnasium.spaces import Discrete

from llmrl_nb.analysis.cures import cure_for_rare_rewards
from llmrl_nb.analysis.findings import Finding, Findings
from llmrl_nb.analysis.memory_check import check_memory
from llmrl_nb.analysis.reply_check import check_replies, sample_groups
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.rollout import Game, starts
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import ChatTask, PromptTask
from llmrl_nb.tasks.base import Task, WritingTask, bare, check_is_task

FEWEST_EPISODES, MOST_EPISODES, MOST_STEPS = 10, 1000, 20_000  # play goes on until a return differs, within these


def check_task(task: Task, replies: Any = (), agent: Any = None) -> Findings:
    """Play a task briefly, and list its likely mistakes. An empty result means that nothing was found.

    With an `agent`, which may also come second, a few groups of its replies are sampled. Otherwise the task is
    played at random, and one that takes free text needs some `replies` to be played with.

    Random play finds actions that do not match the environment's, a seed that gives two different episodes, an
    observation that is changed after it was returned, a prompt or a reward that never varies, and a forfeit that pays
    better than losing. In a task with at most 50 prompts, it also finds a reward that depends on an earlier turn that
    the agent is not shown.
    """
    check_is_task(task, "check_task")
    if hasattr(replies, "mode_for"):
        replies, agent = (), replies
    sampled = sample_groups(task, agent) if agent else []
    is_writing = isinstance(task, WritingTask)
    if sampled and not (replies or is_writing or task.choices(sampled[0].turns[0].observation)):
        replies = [task.name_of(t.action) for episode in sampled for t in episode.turns if t.action is not None]
    history = agent.history if agent and not is_writing else 0
    findings = [] if agent and is_writing and not replies else list(_check(task, replies, history))
    if agent:
        findings += check_replies(task, agent, sampled)
    return Findings(findings, f"{type(task).__name__} passed every check.")


def _check(task: Task, replies: Sequence[str], history: int) -> Iterator[Finding]:
    env = task.make_env()
    space = getattr(env, "action_space", None)
    if task.actions and isinstance(space, Discrete) and space.n != len(task.actions):
        evidence = f"The task names {len(task.actions)} actions, and its environment has {space.n}."
        yield Finding("wrong number of actions", evidence, "List one name for each, in the environment's order.")
        return
    if not (replies or task.choices(Game(task, Episode(0), env).episode.observation)):
        advice = "Set `actions`. For free text, call check_task(task, agent), or give some good and bad replies=[...]."
        yield Finding("nothing to play with", "The task lists no actions.", advice)
        return
    episodes: list[Episode] = []
    prompts: list[list[Any]] = []
    returns: set[float] = set()
    for episode in starts(0, range(MOST_EPISODES)):
        prompts.append(_play(Game(task, episode, env), replies))
        episodes.append(episode)
        if episode.scored:
            returns.add(episode.total_reward)
        if len(episodes) >= FEWEST_EPISODES and (len(returns) > 1 or sum(map(len, prompts)) > MOST_STEPS):
            break
    seen = [turn.observation for episode in episodes[:FEWEST_EPISODES] for turn in episode.turns]
    if wrong := {n for o in seen for n in task.choices(o) if task.read(n, o) != task.action_of(n)} | _twins(task):
        evidence = f"Written as a reply, {', '.join(map(repr, sorted(wrong)[:5]))} may not come back as that action."
        yield Finding("an action name doesn't parse", evidence, "Make names differ by more than case or punctuation.")
    if not isinstance(text := task.describe(seen[0]), str):
        yield Finding("describe gives no text", f"It returned {text!r}.", "Return a string.")
    elif any(task.describe(t.observation) != p[1] for t, p in zip(episodes[0].turns, prompts[0], strict=False)):
        evidence = "An earlier observation reads differently once the episode has moved on."
        yield Finding("observations change in place", evidence, "Return a copy from the environment or from observe.")
    for episode, told in zip(episodes[:FEWEST_EPISODES], prompts, strict=False):
        again = Game(task, Episode(episode.seed))
        if _play(again, replies) != told or again.episode.total_reward != episode.total_reward:
            evidence = f"Seed {episode.seed} and the same actions gave two different episodes."
            advice = "In reset, call super().reset(seed=seed), and take all randomness from self.np_random."
            yield Finding("a seed doesn't replay", evidence, advice)
            break
    if not isinstance(task, ChatTask | PromptTask):  # whose prompts hold every earlier turn
        yield from check_memory(task, _more_episodes(task, env, replies), history)
    if len({repr(prompt) for told in prompts for prompt in told}) == 1:
        evidence = f"All {sum(map(len, prompts))} turns read {prompts[0][0][1]!r}."
        yield Finding("the prompt never changes", evidence, "Make describe say what the observation holds.")
    worst = min(returns, default=0)
    if len(returns) < 2:
        evidence = f"All {len(episodes)} random episodes returned {worst:g}." if returns else "Nothing was scored."
        advice = f"Check the reward. If it is right, it is too rare to learn from. {cure_for_rare_rewards(task)}"
        yield Finding("the reward never varies", evidence, advice)
    elif worst < min(task.forfeit_reward, 0):
        evidence = f"An episode returned {worst:g}, and a run of invalid replies returns {task.forfeit_reward:g}."
        yield Finding("giving up pays", evidence, "Set forfeit_reward to the worst return, or lower.")


def _more_episodes(task: Task, env: Any, replies: Sequence[str]) -> Iterator[Episode]:
    for number in count():
        (episode,) = starts(1, [number])
        _play(Game(task, episode, env), replies)
        yield episode


def _twins(task: Task) -> set[str]:
    bare_names = list(map(bare, task.actions))
    return {name for name in task.actions if bare_names.count(bare(name)) > 1}


def _play(game: Game, replies: Sequence[str]) -> list[Any]:
    """Play at random, the same way for the same seed. Returns what the agent was told in each turn."""
    task, episode = game.task, game.episode
    told: list[Any] = []
    while not episode.done:
        seen, draw = episode.observation, derive(episode.seed, len(told))
        told.append((task.goal(seen), task.describe(seen), list(names := task.choices(seen))))
        action = task.read(replies[draw % len(replies)], seen) if replies else task.action_of(names[draw % len(names)])
        game.step(Turn(seen, action))
    task.settle([episode])
    return told
