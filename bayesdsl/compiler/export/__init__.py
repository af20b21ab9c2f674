"""The IR, with its data, to a Stan program that has the same posterior.

Start at `program.export`. It declares the `parameters`, lists the `factors` of the posterior, and writes them as
`statements`, inside the sums of `discrete` if need be. All of them add to one `Writer`.
"""
