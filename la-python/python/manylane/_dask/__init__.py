"""Calls on Dask arrays. Only `collection` is imported before a call is given one, and it imports Dask when used.

A solver decides all that it can from shapes and types once, on the whole arrays: the precision, the meaning of each
argument, the trace. What is left is a function of lanes, which it hands to `Call.map`. A `LazyCall` makes that a task
for each chunk, so no chunk can decide differently from another, or from a call on arrays in memory.
"""
