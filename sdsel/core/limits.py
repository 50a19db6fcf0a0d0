"""The memory budget, and cutting work into blocks that respect it."""

#: The most bytes that one work array may take beyond copies of the data.
MEMORY_BUDGET = 256 * 2**20


def blocks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into near-equal slices of at most `size` (at least 1)."""
    n_blocks = -(-count // max(size, 1))
    return [
        slice(count * i // n_blocks, count * (i + 1) // n_blocks)
        for i in range(n_blocks)
    ]
