"""python tests/benchmarks/viewers.py: how long each viewer takes to build on 1,000 episodes, live and as a page."""

import time
from statistics import median

import llmrl_nb as rl
from llmrl_nb.episodes import Turn
from llmrl_nb.tasks.babyai.bot import Bot


class Balancer:
    def act(self, task, episodes, greedy=False):
        return [Turn(e.observation, int(e.observation @ [0.02, 0.1, 1, 0.5] > 0)) for e in episodes]


if __name__ == "__main__":
    for name, player in (("cartpole", Balancer()), ("babyai", Bot())):
        episodes = rl.evaluate(player, rl.make_task(name), 1000).episodes
        for show in (rl.watch, rl.watch_credit):
            seconds = []
            for _ in range(5):
                began, viewer = time.perf_counter(), show(episodes)
                viewer.widget(), viewer.page()
                seconds.append(time.perf_counter() - began)
            turns = sum(len(episode.turns) for episode in episodes)
            print(f"{show.__name__}, {name}, {turns:,} turns: first {seconds[0]:.2f} s, median {median(seconds):.2f} s")
