"""One set of validated settings for options, environment variables, TOML keys and Python.

A *group* declares a few settings that belong together, and checks them. It inherits from
`Settings` alone. A *composition* lists groups, so its keys are their flat names, and it adds what
needs more than one of them. Nothing inherits from a composition: `only` takes one out of another.

`commands` has the compositions that the commands take. `Learning`, `Grouping` and `Fault` stand
beside their groups.
"""
