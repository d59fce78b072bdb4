"""Questions about stored evidence. `protocol` has their types, and `handlers` answers them with data."""
