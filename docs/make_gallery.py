"""Draw the README's gallery: one world of each of several environments, part-way through play."""

from pathlib import Path

import jax
from PIL import Image, ImageDraw, ImageFont, ImageOps

import jvec

# Each id, with its options and the number of steps to play first.
SCENES = [
    ("Hopper-v5", {}, 8),
    ("HalfCheetah-v5", {}, 12),
    ("Ant-v5", {}, 14),
    ("Humanoid-v5", {}, 10),
    ("Pusher-v5", {}, 30),
    ("Playground/Go1JoystickFlatTerrain-v0", {}, 6),
    ("Playground/G1JoystickFlatTerrain-v0", {}, 4),
    ("Playground/PandaPickCube-v0", {}, 10),
    ("dm_control/fish-upright-v0", {}, 1),
    ("dm_control/finger-turn_easy-v0", {}, 1),
    ("Acrobot-v1", {}, 180),
    ("MountainCar-v0", {}, 30),
    ("MPE/simple_world_comm_v3", {}, 3),
    ("MinAtar/SpaceInvaders-v1", {}, 12),
    ("MinAtar/Freeway-v1", {}, 20),
    ("FrozenLake8x8-v1", {}, 8),
    ("Taxi-v4", {}, 5),
    ("MiniGrid/ObstructedMaze-v0", {"layout": "Full"}, 4),
    ("Flocking-v0", {"num_agents": 64}, 60),
    ("Battle-v0", {}, 8),
    ("Go9x9-v0", {}, 44),
    ("Hex-v0", {}, 50),
    ("ConnectFour-v0", {}, 14),
    ("LBF/Foraging-10x10-3p-3f-v3", {}, 2),
    ("RWARE/rware-tiny-4ag-v2", {}, 30),
]
COLUMNS, SIDE, MARGIN, CAPTION = 5, 256, 12, 30  # pixels


def draw(id: str, options: dict[str, int], steps: int) -> Image.Image:
    env = jvec.make(id, **options)
    policy = getattr(env, "scripted_policy", jvec.random_policy(env))
    state, _ = jvec.rollout(env, policy, jvec.reset(env, jax.random.key(1)), steps)
    picture = Image.fromarray(jvec.render(env, state))
    tile = Image.new("RGB", (SIDE, SIDE + CAPTION), "white")
    tile.paste(ImageOps.pad(picture, (SIDE, SIDE), color="white"))
    font = ImageFont.load_default(17)
    name = id.removeprefix("Playground/")  # or it would not fit
    ImageDraw.Draw(tile).text((SIDE / 2, SIDE + CAPTION / 2), name, "black", font, anchor="mm")
    return tile


across, down = SIDE + MARGIN, SIDE + CAPTION + MARGIN
sheet = Image.new(
    "RGB", (COLUMNS * across + MARGIN, len(SCENES) // COLUMNS * down + MARGIN), "white"
)
for index, scene in enumerate(SCENES):
    sheet.paste(draw(*scene), (MARGIN + index % COLUMNS * across, MARGIN + index // COLUMNS * down))
sheet.save(Path(__file__).with_name("gallery.png"), optimize=True)
