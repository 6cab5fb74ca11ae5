"""The ids of the built-in environments.

They are named, not imported: environments depend on the core, never the reverse.
"""

from typing import Any

from jvec._core.aliases import foraging_options, warehouse_options

_FORAGING = (
    "8x8-2p-2f-coop 2s-8x8-2p-2f-coop 10x10-3p-3f 2s-10x10-3p-3f 15x15-3p-5f 15x15-4p-3f "
    "15x15-4p-5f"
)


def _entry(path: str, **defaults: Any) -> tuple[str, dict[str, Any]]:
    return f"jvec.envs.{path}", defaults


BUILT_INS = {
    "Acrobot-v1": _entry("classic.acrobot:Acrobot"),
    "CartPole-v1": _entry("classic.cartpole:CartPole"),
    "MountainCar-v0": _entry("classic.mountain_car:MountainCar"),
    "MountainCarContinuous-v0": _entry("classic.mountain_car_continuous:MountainCarContinuous"),
    "Pendulum-v1": _entry("classic.pendulum:Pendulum"),
    "Ant-v5": _entry("mujoco.ant:Ant"),
    "HalfCheetah-v5": _entry("mujoco.half_cheetah:HalfCheetah"),
    "Hopper-v5": _entry("mujoco.hopper:Hopper"),
    "Humanoid-v5": _entry("mujoco.humanoid:Humanoid"),
    "HumanoidStandup-v5": _entry("mujoco.humanoid_standup:HumanoidStandup"),
    "InvertedDoublePendulum-v5": _entry("mujoco.inverted_double_pendulum:InvertedDoublePendulum"),
    "InvertedPendulum-v5": _entry("mujoco.inverted_pendulum:InvertedPendulum"),
    "Pusher-v5": _entry("mujoco.pusher:Pusher"),
    "Reacher-v5": _entry("mujoco.reacher:Reacher"),
    "Swimmer-v5": _entry("mujoco.swimmer:Swimmer"),
    "Walker2d-v5": _entry("mujoco.walker2d:Walker2d"),
    "MPE/collect_treasure_v1": _entry("mpe.collect_treasure:CollectTreasure"),
    "MPE/simple_v3": _entry("mpe.simple:Simple"),
    "MPE/simple_adversary_v3": _entry("mpe.simple_adversary:SimpleAdversary"),
    "MPE/simple_crypto_v3": _entry("mpe.simple_crypto:SimpleCrypto"),
    "MPE/simple_formation_v2": _entry("mpe.simple_formation:SimpleFormation"),
    "MPE/simple_line_v2": _entry("mpe.simple_line:SimpleLine"),
    "MPE/simple_push_v3": _entry("mpe.simple_push:SimplePush"),
    "MPE/simple_reference_v3": _entry("mpe.simple_reference:SimpleReference"),
    "MPE/simple_speaker_listener_v4": _entry("mpe.simple_speaker_listener:SimpleSpeakerListener"),
    "MPE/simple_spread_v4": _entry("mpe.simple_spread:SimpleSpread"),
    "MPE/simple_tag_v4": _entry("mpe.simple_tag:SimpleTag"),
    "MPE/simple_world_comm_v3": _entry("mpe.simple_world_comm:SimpleWorldComm"),
    **{
        f"MinAtar/{name}-v{version}": _entry(
            f"minatar.{module}:{name}", minimal_actions=version == 1
        )
        for name, module in {
            "Asterix": "asterix",
            "Breakout": "breakout",
            "Freeway": "freeway",
            "Seaquest": "seaquest",
            "SpaceInvaders": "space_invaders",
        }.items()
        for version in (0, 1)
    },
    "Blackjack-v1": _entry("toy_text.blackjack:Blackjack"),
    "CliffWalking-v1": _entry("toy_text.cliff_walking:CliffWalking"),
    "FrozenLake-v1": _entry("toy_text.frozen_lake:FrozenLake"),
    "FrozenLake8x8-v1": _entry("toy_text.frozen_lake:FrozenLake", map_name="8x8", max_steps=200),
    "Taxi-v4": _entry("toy_text.taxi:Taxi"),
    "Catch-v0": _entry("diagnostics.catch:Catch"),
    "DeepSea-v0": _entry("diagnostics.deep_sea:DeepSea"),
    "MemoryChain-v0": _entry("diagnostics.memory_chain:MemoryChain"),
    "MiniGrid/DoorKey-v0": _entry("gridworld.door_key:DoorKey"),
    "MiniGrid/Empty-v0": _entry("gridworld.empty:Empty"),
    "MiniGrid/FourRooms-v0": _entry("gridworld.four_rooms:FourRooms"),
    "MiniGrid/BlockedUnlockPickup-v0": _entry("gridworld.unlock:BlockedUnlockPickup"),
    "MiniGrid/DistShift-v0": _entry("gridworld.lava:DistShift"),
    "MiniGrid/DynamicObstacles-v0": _entry("gridworld.dynamic_obstacles:DynamicObstacles"),
    "MiniGrid/KeyCorridor-v0": _entry("gridworld.key_corridor:KeyCorridor"),
    "MiniGrid/LavaCrossing-v0": _entry("gridworld.lava:Crossing", obstacle_type="lava"),
    "MiniGrid/LavaGap-v0": _entry("gridworld.lava:LavaGap"),
    "MiniGrid/Maze-v0": _entry("gridworld.maze:Maze"),
    "MiniGrid/Memory-v0": _entry("gridworld.memory:Memory"),
    "MiniGrid/MultiRoom-v0": _entry("gridworld.multi_room:MultiRoom"),
    "MiniGrid/ObstructedMaze-v0": _entry("gridworld.obstructed_maze:ObstructedMaze"),
    "MiniGrid/RedBlueDoors-v0": _entry("gridworld.red_blue_doors:RedBlueDoors"),
    "MiniGrid/SimpleCrossing-v0": _entry("gridworld.lava:Crossing", obstacle_type="wall"),
    "MiniGrid/Unlock-v0": _entry("gridworld.unlock:Unlock"),
    "MiniGrid/UnlockPickup-v0": _entry("gridworld.unlock:UnlockPickup"),
    **{
        id: _entry("cooperation.foraging:Foraging", **foraging_options(id) or {})
        for task in _FORAGING.split()
        for id in [f"LBF/Foraging-{task}-v3"]
    },
    **{
        id: _entry("cooperation.warehouse:Warehouse", **warehouse_options(id) or {})
        for task in ("tiny-2ag", "tiny-4ag", "small-4ag")
        for id in [f"RWARE/rware-{task}-v2"]
    },
    "TicTacToe-v0": _entry("games.in_a_row:TicTacToe"),
    "ConnectFour-v0": _entry("games.in_a_row:ConnectFour"),
    "Othello-v0": _entry("games.othello:Othello"),
    "Hex-v0": _entry("games.hex:Hex"),
    "Go9x9-v0": _entry("games.go:Go"),
    "KuhnPoker-v0": _entry("games.kuhn_poker:KuhnPoker"),
    "LeducPoker-v0": _entry("games.leduc_poker:LeducPoker"),
    "Flocking-v0": _entry("swarm.flocking:Flocking"),
    "Battle-v0": _entry("combat.battle:Battle"),
}
