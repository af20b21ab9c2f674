import pytest

import bayesdsl as bd

PLAIN = "y ~ dnorm(mu, s)\nmu <- a - b*x^2\na ~ dnorm(-1, 2e-3)"


@pytest.mark.parametrize(
    "text",
    [
        "y~dnorm(mu,s);mu=a-b*x**2,a~dnorm(-1,.002)",
        (
            "\ufeffalist(\r\n\ty ~ dnorm( mu , s ) , # note (a; b\r\n mu <<- a -\r\n b*x^2 ,\r\n a ~ dnorm(-1L, "
            "2E-3),\r\n)\r\n"
        ),
        "flist <- list(y ~ dnorm(mu,\n s), mu <- a\n # why\n - b*(x)^2, a ~ dnorm(-1, 0.002))",
        "y\u00a0∼\u00a0dnorm(mu, s)\nmu <− a − b∗xˆ2\na ∼ dnorm(−1, 2e−3)",
        "`y` ~ dnorm(mu, s)\rmu ← a – b×x^2\ra ~ dnorm(-TRUE, 2e-3)",
    ],
)
def test_spellings_of_one_model(text):
    assert bd.Model(text) == bd.Model(PLAIN) and repr(bd.Model(text)) == PLAIN.replace("2e-3", "0.002")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "größe.model"
    path.write_bytes(PLAIN.replace("y", "größe").replace("\n", "\r\n").encode(encoding))
    assert bd.load(path) == bd.Model(PLAIN.replace("y", "größe"))
    with pytest.raises(bd.ModelError, match="größe.model, line 1: 's' has no prior"):
        bd.quap(str(path), {"größe": [1], "x": [1]})


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1*4", 2),
        ("sum(1:3*2)", 12),
        ("8/4/2 - 1 - 1", -1),
        ("!1 == 2", 1),
        ("1 | 0 & 0", 1),
        ("(2 > 1) + (2 <= 1) + TRUE", 2),
        ("1/Inf + cos(pi)", -1),
        ("c(1, 2) %*% c(3, 4) * 2", 22),
        ("sum(c(1, 2) .* c(3, 4) ./ c(1, 8))", 4),
    ],
)
def test_precedence_is_rs(expression, value):
    assert bd.Draws({"a": [0.0]}).eval(expression) == pytest.approx([value])


def test_the_first_bar_separates_and_later_ones_mean_or():
    (line,) = bd.Model("y | a == 1 | b ~ custom(poisson_lpmf(!Y | (u | v)))").statements
    assert (line.left.text, line.condition.operators) == ("y", ("|",))
    assert [argument.span.text for argument in line.right.arguments[0].arguments] == ["!Y", "(u | v)"]


def test_an_error_has_its_message_line_and_caret():
    with pytest.raises(bd.ParseError) as caught:
        bd.Model("a ~ dnorm(0, 1)\n\tmu <- a + b x")
    error = caught.value
    assert error.line == 2 and "mu <-" not in error.message
    assert str(error).splitlines()[1:3] == ["    mu <- a + b x", "                ^"]
