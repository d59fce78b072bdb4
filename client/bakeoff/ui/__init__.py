"""`bakeoff ui`: a server on loopback that draws the views of `bakeoff_views.page`."""
