"""Scores, alarms and standing findings, on plain arrays.

`monitor` is the way in. It warms up (`warm_up`), and then runs a `detector`, in which each row is
held against what is `normal`, measured in `channels`, and may raise the `alarm`. What lasts becomes
one of the `findings`. T², Q and `flag` come from the `baseline` alone.
"""
