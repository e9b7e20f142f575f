"""The processes that train one model together. Without MPI it is a team of one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self


class Team:
    """The ranks of an mpi4py communicator, or this process alone if `comm` is None.

    Use it as a context manager. A rank that leaves the block with an error sends that error to the
    `gather` that the others come to next, and they raise there. So no rank waits for one that has gone.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.failed = False

    def gather(self, value: Any) -> list[Any]:
        """Every rank's `value`, on every rank."""
        if self.comm is None:
            return [value]
        errors, values = zip(*self.comm.allgather((None, value)))
        for rank, error in enumerate(errors):
            if error is not None:
                self.failed = True
                raise RuntimeError(f"rank {rank} stopped with {error}")
        return list(values)

    def first(self, value: Any) -> Any:
        """Rank 0's `value`, on every rank."""
        return self.gather(value if self.rank == 0 else None)[0]

    def require_same(self, facts: Mapping[str, Any]) -> None:
        first, *others = self.gather(facts)
        for rank, other in enumerate(others, 1):
            for key in first:
                if other[key] != first[key]:
                    raise ValueError(
                        f"the ranks differ in {key}: rank 0 has {first[key]}, rank {rank} has {other[key]}"
                    )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: Any) -> None:
        if kind is None:
            self.gather(None)
        elif self.comm is not None and not self.failed:
            self.comm.allgather((f"{kind.__name__}: {error}", None))
