"""A hint to the C allocator, for processes that would rather be quick than small."""


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones instead of remapping them.

    That spares NumPy's temporary arrays their page faults. The block itself is never touched.
    """
    bytes(2**23)
