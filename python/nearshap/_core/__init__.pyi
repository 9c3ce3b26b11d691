def thread_count(threads: int, /) -> int:
    """The number of threads that long work would run on; `threads=0` asks for all."""
