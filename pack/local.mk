## libopscope-pack.
