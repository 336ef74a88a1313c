"""Files of frames. Each format's module has a `Reader` and a `Writer`."""
