"""The parts that the learners' networks are made of, for models and losses of your own."""

from jvec.learn.networks.distributions import Categorical, Gaussian, Joint
from jvec.learn.networks.groups import Apply, Group
from jvec.learn.networks.layers import ActionHead, Torso, ValueHead
from jvec.learn.networks.models import Output

__all__ = [
    "ActionHead",
    "Apply",
    "Categorical",
    "Gaussian",
    "Group",
    "Joint",
    "Output",
    "Torso",
    "ValueHead",
]
