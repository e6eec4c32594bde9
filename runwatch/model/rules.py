"""The fitted numbers behind steering. `python -m benchmarks.fitting.rules` makes them."""

import json
from dataclasses import dataclass

from runwatch.model.graph import shipped

RULES_FILE = shipped("steering") / "rules.json"


@dataclass
class Rules:
    """Distances are shares of the start region. A ratio is to the population's evaluations."""

    first_size: float
    """Members of the host's first generation, beside one for each variable."""
    size: float
    size_per_variable: float
    growth: float
    """Of the population, from one search to the next."""
    log_odds: float
    """That a fresh point is drawn evenly over decades, where a variable has one sign."""
    zero_shift: float
    """Added before the logarithm where a bound is 0, as a share of the other bound."""
    hop_radius: float
    gathered: float
    """A population this narrow around a known optimum is left."""
    reach: float
    """A search this many of its own spreads behind the record is still in the race."""

    elite: float
    """The share of the members that mutations lead towards."""
    pressure: float
    """How strongly the first partner of a mutation is chosen by rank; 1 for not at all."""
    learning_rate: float
    archive: float
    """Beaten members that are kept, for each living one."""
    trend_gap: float
    """The share by which a search grows between two quadratic fits."""

    first_step: float
    longest_step: float
    """That a line search of BFGS begins with."""
    enough_gain: float
    enough_bend: float
    """Wolfe's two conditions, as shares of the slope at the start of the line."""
    least_curvature: float
    """The share of the curvature along a step that is kept at least (Powell's damping)."""
    first_stride: float
    """A descent's first difference step where the values are grainy."""
    clearance: float
    """The grains by which the objective should bend over a later one."""
    kink_clearance: float
    """The grains by which it should rise over a difference step along a kink."""
    kink_promise: float
    """A line search that fails to gain this many grains has met a kink."""
    grain_floor: float
    """A descent does not wait for a gain of fewer grains."""
    softening: float
    """A descent follows the logarithm of values above this share of its first one."""
    patience: float
    """A descent is dropped when this many times its recent gain would not reach the record."""
    same_basin: float
    """A descent this near a better optimum is dropped."""
    new_basin: float
    """A member this many spreads from all earlier descents may begin another."""
    fresh_odds: float
    """That a descent begins from a fresh point, while descents travel far."""
    short: float
    """A descent that ends this near its start has found a rugged landscape."""
    shallow: float
    """So has one that gets less than this far from the first best value down to the record."""
    descent_ratio: float
    descent_floor: float
    per_descent: float
    per_short: float
    per_rough: float
    per_dimension: float
    """These four lower the logarithm of the descents' ratio."""
    descent_by_forecast: float
    """Multiplies that ratio where the population is sure to beat the record; 1 for no effect."""

    cma_floor: float
    cma_rough: float
    """Its ratio where no descent finds a slope."""
    cma_kink: float
    """Its ratio where every descent ends on a kink."""
    cma_lead: float
    """Added to its ratio while it holds the record."""
    per_miss: float
    cma_stamina: float
    """The evaluations for each variable over which its extra share fades."""
    cma_by_forecast: float
    cma_head_start: float
    """Evaluations for each variable that count as the population's, so that CMA-ES begins soon."""
    cma_near: float
    cma_wide: float
    """Its first step size from a kink, and from the best member."""
    cma_size: float
    cma_growth: float
    cma_speed: float
    """Multiplies the usual learning rates of the covariance."""
    cma_patience: float
    """It is dropped when it lies this many of its spreads behind the record."""

    scan_points: float
    """For each variable."""
    scan_ratio: float
    """Their share of all evaluations, over the number of misses."""

    leader_is_done: float
    """The leading search goes on until its chance of gaining the tolerance falls under this."""
    caution: float
    """A trailing search is dropped when its chance is this share of a fresh one's."""
    negligible: float
    """The least chance that a fresh search is given."""
    unrefined_reach: float
    """As `reach`, without refinements."""
    stall_generations: float
    steady_gain: float
    look_ahead: float
    """A steady search gains that share of its spread within this many times its age."""
    share_of_a_search: float
    """A new search needs at least this share of what the best one took."""
    generations_to_narrow: float
    narrowing: float
    """The share of its width that a narrowed search begins with."""
    first_hop: float
    after_a_return: float
    after_a_miss: float
    """Without adaptive control, these two multiply the length of a hop."""


RULES = Rules(**json.loads(RULES_FILE.read_bytes()))
