"""Random models with discrete unknowns, for the fuzzer."""

from model_generators import Case, damage_text, make_data


def unknown(rng, name, parents):
    """Its lines, and how a row uses it."""
    chance = rng.choice(["0.3", "p", "inv_logit(a)", *(f"inv_logit(b*{x})" for x in parents if "[" not in x)])
    law = rng.choice([
        f"dbern({chance})", f"dbinom({rng.choice([2, 11])}, {chance})", "dcategorical(shares)", "dpois(b) T[0, 4]",
    ])  # fmt: skip
    index = rng.choice(["", "[i]", "[g]", "[h]", "[k]", "chain"])
    if index != "chain":
        return [f"{name}{index} ~ {law}"], name + index
    group = rng.choice(["", "g, "])
    earlier = f"{name}[{group}k - 1]"
    rule = rng.choice([f"dbern(inv_logit(a*{earlier}))", f"dbern(p*({earlier} > 0))", f"dbinom({earlier}, p)"])
    return [f"{name}[{group}min(k)] ~ {law}", f"{name}[{group}k] ~ {rule}"], f"{name}[{group}k]"


def random_discrete_case(rng):
    lines, uses = [], []
    for name in "uv"[: rng.choice([1, 1, 2])]:
        own, use = unknown(rng, name, uses)
        lines, uses = lines + own, [*uses, use]
    effect = " + ".join(
        rng.choice([f"a*{x}", f"ifelse({x} > 0, a, b*x)", f"c(a, b)[1 + ({x} == 1)]", f"(x < {x})*b"]) for x in uses
    )
    outcomes = [
        f"real ~ dnorm({effect}, s)", f"count ~ dpois(exp({effect}))", f"binary ~ dbern(({uses[0]} > 0)*p)",
        f"other ~ dnorm(e[i], s); e[i] ~ dnorm({effect}, 1)",
    ]  # fmt: skip
    lines += [*rng.sample(outcomes, rng.choice([1, 1, 2])), "c(a, b, s) ~ dlnorm(-0.5, 0.4)", "p ~ dbeta(2, 2)"]
    lines += ["shares ~ ddirichlet(c(2, 2, 2))"] * any("shares" in line for line in lines)
    case = Case(tuple(lines), make_data(rng, rng.choice([6, 12, 80])))
    return damage_text(rng, case) if rng.random() < 0.3 else case
