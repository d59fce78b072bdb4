"""From a run and its plan to the scorecard: the ranking, the verdict and the findings. No I/O."""
