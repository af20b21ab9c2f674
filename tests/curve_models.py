"""Random models with differential equations, smooths, maps and sums to zero, for the fuzzer."""

from model_generators import Case, damage_text, make_data


def equations(rng):
    own = rng.choice(["", "", "[g]", "[k]"])
    u, v, start = f"u{own}", f"v{own}", f"{own[:-1]}, " if own else "["
    terms = [
        f"a*{u}", f"b*{v}", "0.3", f"a*{u}*{v}", f"{u}/(1 + {v}^2)", "sin(positive)", "ifelse(positive < 1.4, a, 0)",
        "flow", f"pmax({u} - 1, 0)", "K", f"exp(-b*positive)*{v}", f"r{own}*{u}", "mean(x)*a",
    ]  # fmt: skip
    origin = rng.choice(["0", "1", "-0.5", "min(positive)"])
    lines = [
        f"real ~ dnorm({rng.choice([u, f'{u} + {v}*x', 'flow', f'u{start}2*positive] - {u}'])}, s)",
        f"flow <- b*{u}",
        f"r{own} ~ dexp(2)",
    ]
    for state in "uv":
        gain, loss = rng.sample(terms, 2)
        begins = rng.choice(["<- 1", "<- 0", "<- a", "~ dlnorm(0, 0.3)"])
        lines += [f"d({state}{own})/d(positive) <- {gain} - {loss}", f"{state}{start}{origin}] {begins}"]
    return lines


def smooths(rng):
    def call():
        x, s = rng.choice(["x", "log(w)", "x*z", "positive", "k"]), rng.choice(["a", "b", "0", "0.5", "a*b"])
        return f"smooth({x}, {s}{rng.choice(['', '', ', k = 3', ', k = K + 1'])}{rng.choice(['', '', ', by = g'])})"

    return [f"mu <- {call()} + {rng.choice([call(), 'b', 'z*' + call()])}", "real ~ dnorm(mu, s)"]


def maps(rng):
    index, scale = rng.choice("gk"), rng.choice(["a", "1", "a*b"])
    prior = rng.choice([
        f"u[{index}] ~ dicar(D < {rng.choice([0.5, 1.5, 2.5])}, {scale})",
        f"sum_to_zero[{index}]:u ~ {rng.choice([f'dnorm(0, {scale})', 'dnorm(b, a)', 'dcauchy(0, 1)'])}",
    ])  # fmt: skip
    return [prior, rng.choice([f"real ~ dnorm(b + u[{index}], s)", f"count ~ dpois(w*exp(b*u[{index}]))"])]


def random_curve_case(rng):
    lines = [*rng.choice([equations, smooths, maps])(rng), "c(a, b, s) ~ dlnorm(-0.5, 0.4)"]
    case = Case(tuple(lines), make_data(rng, rng.choice([6, 12])))
    return damage_text(rng, case) if rng.random() < 0.4 else case
