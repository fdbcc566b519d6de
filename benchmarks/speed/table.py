"""The Markdown table of results."""

from dataclasses import dataclass

HEADER = "| Work | Peer | Peer's seconds | partgcl's | Ratio | Floor | Notes |\n|---|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """The times of one workload in partgcl and in a peer, which is another implementation of it."""

    name: str
    peer_name: str
    peer_seconds: float
    partgcl_seconds: float
    lower_bound_seconds: float | None = None
    notes: str = ""

    def __str__(self) -> str:
        cells = [
            self.name,
            self.peer_name,
            f"{self.peer_seconds:.3g}",
            f"{self.partgcl_seconds:.3g}",
            f"{self.peer_seconds / self.partgcl_seconds:.3g}x",
            f"{self.lower_bound_seconds:.2g}" if self.lower_bound_seconds else "",
            self.notes,
        ]
        return f"| {' | '.join(cells)} |"
