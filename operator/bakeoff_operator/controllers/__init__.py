"""The reconcilers of Experiments, Judges and Trials, and the watches that wake them."""
