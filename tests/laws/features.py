"""The register of features, and the rules for which of them can share an outcome."""

from dataclasses import dataclass

FEATURES = {}
# An outcome's features are applied in this order. It is simulated before its modifiers are applied.
KINDS = ("family", "term", "modifier")


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    # A function of the model and the outcome.
    apply: object
    # What the feature asks of the `Table`.
    table: dict
    # What the feature brings to an outcome, and what it cannot share an outcome with. Its kind is one of its traits.
    traits: frozenset
    excludes: frozenset


def feature(name, kind="term", traits=(), excludes=(), **table):
    """Registers a function as a feature. Other keywords are arguments of the `Table`."""

    def register(apply):
        excluded = {*excludes, "family"} if kind == "family" else excludes
        FEATURES[name] = Feature(name, kind, apply, table, frozenset({kind, *traits}), frozenset(excluded))
        return apply

    return register


def can_share_an_outcome(features):
    """Whether these features can stand in one likelihood."""
    # A missing count that later rows look back at would need an endless sum.
    if {"whole", "missing outcome", "lagged outcome"} <= {trait for one in features for trait in one.traits}:
        return False
    return not any(one.excludes & other.traits for one in features for other in features if one is not other)


def split_among_outcomes(features):
    """Puts each feature with the first outcome that can take it, and returns a list of features for each outcome."""
    outcomes = []
    for one in features:
        suitable = [others for others in outcomes if can_share_an_outcome([*others, one])]
        if suitable:
            suitable[0].append(one)
        else:
            outcomes.append([one])
    return outcomes
