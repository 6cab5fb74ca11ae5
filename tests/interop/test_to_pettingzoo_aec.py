import pytest
from pettingzoo.test import api_test, parallel_api_test, seed_test
from pettingzoo.utils import aec_to_parallel

from jvec.interop import to_pettingzoo, to_pettingzoo_aec

from helpers import Squad

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the tests' advice on style


@pytest.mark.parametrize("id", ["TicTacToe-v0", "LeducPoker-v0", "MPE/simple_speaker_listener_v4"])
def test_pettingzoos_own_tests(id):
    api_test(to_pettingzoo_aec(id), num_cycles=60)
    seed_test(lambda: to_pettingzoo_aec(id), num_cycles=30)


def test_the_dead_are_asked_in_order_and_paid_until_the_episode_ends():
    class Alike(Squad):  # PettingZoo's test takes no tuple for an observation
        def observe(self, world):
            return {"boss": world["aim"], "scouts": world["moves"][:, None]}

        def action_mask(self, world):
            return None

    api_test(to_pettingzoo_aec(Alike()), num_cycles=10)
    view, paid = aec_to_parallel(to_pettingzoo_aec(Alike())), []
    view.reset(seed=0)
    while view.agents:
        paid.append(view.step({name: view.action_space(name).sample() for name in view.agents})[1])
    assert paid == [dict.fromkeys(view.possible_agents, 1)] * 4


def test_the_parallel_view_of_a_game():
    parallel_api_test(to_pettingzoo("TicTacToe-v0"), num_cycles=30)


def test_a_game_move_by_move():
    env = to_pettingzoo_aec("TicTacToe-v0")
    env.reset(seed=0)
    for move in (0, 3, 1, 4):
        env.step(move)
    with pytest.raises(ValueError, match="an illegal move"):
        env.step(4)
    assert env.agent_selection == "player_0"
    assert env.last()[0]["action_mask"].tolist() == [0, 0, 1, 0, 0, 1, 1, 1, 1]
    env.step(2)
    endings = {}
    for agent in env.agent_iter():
        endings[agent] = env.last()[1:4]
        env.step(None)
    assert endings == {"player_0": (1, True, False), "player_1": (-1, True, False)}
