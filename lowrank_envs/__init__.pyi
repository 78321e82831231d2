from .bandit import LowRankBandit as LowRankBandit
from .bandit import LowRankContextualBandit as LowRankContextualBandit
from .record import Transitions as Transitions
