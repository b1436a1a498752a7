class Refusal(Exception):
    """A request that gets this status, and this cause in place of a result."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status, self.cause = status, cause
