"""Prompt optimizers. Each asks one seam for a candidate's scores on the search's cases, and never sees the holdout."""
