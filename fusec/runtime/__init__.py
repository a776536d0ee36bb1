"""Running on a GPU: arrays, launches, the cache and timing."""
