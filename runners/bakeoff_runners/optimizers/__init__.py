"""Prompt optimizers. Each asks the SearchApi for a candidate's scores on the search's cases. None sees the holdout."""
