"""Studies of a design, which simulate it many times over."""

__all__: list[str] = []
