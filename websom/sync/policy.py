"""The caller's choices about deletions and id conflicts."""

from dataclasses import dataclass

from websom.errors import InputError


@dataclass(frozen=True)
class SyncPolicy:
    """How a synchronization treats missing documents and ids that two sources use.

    Attributes:
        prune: Delete the documents that are missing from their source, however many they are.
        keep: Delete none of them.
        replace: Let a new document take its id from a document of another source.

    Raises:
        InputError: Both `prune` and `keep` are set.
    """

    prune: bool = False
    keep: bool = False
    replace: bool = False

    def __post_init__(self) -> None:
        if self.prune and self.keep:
            raise InputError("prune and keep contradict each other; set only one")
