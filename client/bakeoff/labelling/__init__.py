"""People's labels, against which a Judge is checked."""
