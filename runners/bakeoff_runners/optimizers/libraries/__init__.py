"""gepa and DSPy, each run in a process of its own that asks for scores and proposals through a pipe.

They block, print, and score an exception as 0. Apart, they see no fault at all, and ending one is ending its process.
"""
