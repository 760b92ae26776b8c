"""Hindsight: an episode that missed its own goal is retold under the goals that it did reach.

A *leg* is a walk in a world that does not change. It ends where the agent picks something up, drops it or toggles it.
A goal of one part is taught by the end of one leg, and a goal of two parts by two. Wandering is cut out of a leg: what
is retold is the shortest route that can be put together from the steps that were really taken in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from minigrid.core.actions import Actions
from minigrid.envs.babyai.core.verifier import ObjDesc

from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.tasks.babyai.levels import LEVELS, Level

STEPS_OF_A_LEG = 6  # earlier steps say little about the goal, which is seldom in view yet
BESIDE = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
TWO_PART_WORDINGS = ("pick up {0}, then go to {1}", "go to {1} after you pick up {0}")
Pose = tuple[int, ...]  # the agent's cell and direction


class Goal(NamedTuple):
    kind: str
    wording: str  # with a {} for each of its targets
    targets: list[Any]  # minigrid's objects
    turns: list[Turn]  # those that reached it


@dataclass
class Leg:
    start: Pose
    held: Any  # what the agent carries, if anything
    moves: dict[Pose, dict[Pose, Turn]] = field(default_factory=dict)  # from each pose to those that followed it
    faced: dict[Pose, Any] = field(default_factory=dict)  # what was in front after each move
    end: Pose = ()
    last_turn: Turn | None = None  # which changed the world. The episode's last leg may have none
    handled: Any = None  # what that turn picked up or toggled
    neighbours: list[Any] = field(default_factory=list)  # of the cell that it changed

    def routes(self) -> dict[Pose, list[Turn]]:
        """The shortest way to each pose, nearest first, by a breadth-first search."""
        routes: dict[Pose, list[Turn]] = {self.start: []}
        waiting = [self.start]
        for pose in waiting:
            for following, turn in self.moves.get(pose, {}).items():
                if following not in routes:
                    routes[following] = [*routes[pose], turn]
                    waiting.append(following)
        return routes

    def sightings(self, routes: dict[Pose, list[Turn]]) -> dict[Any, list[Turn]]:
        """Each object that the agent walked up to, with the end of the shortest route to facing it."""
        farthest_first = reversed(routes.items())  # so that a nearer route replaces a farther one
        nearest = {self.faced.get(pose): route for pose, route in farthest_first}
        return {
            thing: route[-STEPS_OF_A_LEG:] for thing, route in nearest.items() if route and thing and thing.can_pickup()
        }


def retell(env: Any, episode: Episode) -> list[Episode]:
    env.reset(seed=episode.seed)
    level: Level = env.unwrapped
    names = {  # "the red key", or "a red key" if there are several
        thing: ObjDesc(thing.type, thing.color).surface(level)
        for thing in level.grid.grid
        if thing and thing.type != "wall" and level.may_be_target((thing.type, thing.color))
    }
    retold = []
    two_part_wording = TWO_PART_WORDINGS[episode.number % len(TWO_PART_WORDINGS)]
    for goal in _goals_reached(_legs(env, episode), two_part_wording):
        target_names = [names.get(target) for target in goal.targets]
        if goal.kind in level.kinds and all(target_names) and len(set(target_names)) == len(target_names):
            mission = {"mission": goal.wording.format(*target_names)}
            turns = [Turn(turn.observation | mission, turn.action) for turn in goal.turns]
            retold.append(Episode(episode.seed, episode.number, group=list(LEVELS).index(goal.kind), turns=turns))
    return retold


def _legs(env: Any, episode: Episode) -> Iterator[Leg]:
    level: Level = env.unwrapped
    leg = Leg(_pose(level), None)
    for turn in episode.turns:
        if turn.action is None:
            continue
        pose, cell = _pose(level), level.front_pos
        faced = level.grid.get(*cell)
        looks = _looks(faced)
        env.step(turn.action)
        if _looks(level.grid.get(*cell)) == looks:
            leg.moves.setdefault(pose, {})[_pose(level)] = turn
            leg.faced[_pose(level)] = level.grid.get(*level.front_pos)
        else:
            leg.end, leg.last_turn, leg.handled = pose, turn, faced
            leg.neighbours = [level.grid.get(*beside) for beside in cell + BESIDE]
            yield leg
            leg = Leg(pose, level.carrying)
    yield leg


def _goals_reached(legs: Iterator[Leg], two_part_wording: str) -> Iterator[Goal]:
    fetching: list[Turn] = []  # the turns that led to picking up whatever is carried
    dropping: list[Turn] = []  # the latest turn that let go of something
    dropped = None  # what it let go of
    has_unlocked = False
    for leg in legs:
        routes = leg.routes()
        for thing, route in leg.sightings(routes).items():
            if leg.held:
                yield Goal("pickup_then_goto", two_part_wording, [leg.held, thing], fetching + route)
            else:
                yield Goal("goto", "go to {}", [thing], route)
        if leg.last_turn is None:
            return

        walk = [*routes[leg.end], leg.last_turn][-STEPS_OF_A_LEG:]
        if leg.last_turn.action == Actions.pickup:
            # Full hands must be emptied first, unless they held the very thing that is wanted.
            fetching = walk if _looks(dropped) == _looks(leg.handled) else dropping + walk
            yield Goal("pickup", "pick up {}", [leg.handled], fetching)
        elif leg.last_turn.action == Actions.drop:
            dropped, dropping = leg.held, [leg.last_turn]
            for neighbour in leg.neighbours:
                if neighbour and neighbour.can_pickup():
                    yield Goal("putnext", "put {} next to {}", [leg.held, neighbour], fetching + walk)
        elif leg.handled.type == "door" and not has_unlocked:
            has_unlocked = True  # a room has one door, and it starts locked
            yield Goal("unlock", "open {}", [leg.handled], fetching + walk)


def _pose(level: Level) -> Pose:
    return (*level.agent_pos, level.agent_dir)


def _looks(thing: Any) -> tuple[int, ...] | None:
    """Its type, colour and state."""
    return thing and tuple(thing.encode())
