"""Questions about stored evidence. `queries` has their types, and `answers` serves a local store and a cluster's."""
