"""gepa and DSPy, each run in a process of its own that asks for scores and proposals through a pipe.

They block, print, and score an exception as 0. In their own process they see no fault, and can be killed.
"""
