"""The record of the inputs that a command skipped, and why."""

import enum
import logging

logger = logging.getLogger(__name__)

_MAX_EXAMPLE_COUNT = 3


class SkipReason(enum.StrEnum):
    """Why an input was skipped. Each value is the heading of its line in the summary."""

    UNREADABLE = "unreadable images"
    NOT_IMAGE = "files that are not images"
    HIDDEN = "hidden files and directories"
    BROKEN_LINK = "broken symbolic links"
    REPEATED_DIRECTORY = "links to a parent directory or to one that was already read"
    REPEATED_FILE = "further paths to one file"
    ANIMATION = "animations, after their first frame"
    EARLIER_OUTPUT = "outputs of an earlier run"
    UNLABELED = "images with no label"
    EMPTY_CLASS = "directories with no images"
    OUTSIDE_SPLITS = "directories beside the splits"
    PREDICTED_ROW = "rows that a model wrote"
    DUPLICATE = "training images that duplicate a held-out image"
    TRAINING_IMAGE = "images that the model was trained on, or duplicates of them"


class SkippedInputs:
    """Collects skipped inputs, and logs them as warnings.

    Args:
        silent: Whether `add` logs nothing. It is for a traversal whose inputs another one reports.

    Examples:
        >>> skipped = SkippedInputs()
        >>> skipped.add(SkipReason.NOT_IMAGE, "notes.txt")
        >>> skipped.summarize()
        ['files that are not images: 1 (notes.txt)']
    """

    def __init__(self, *, silent: bool = False) -> None:
        self._is_silent = silent
        self._messages: dict[SkipReason, dict[str, str | None]] = {}

    def add(self, reason: SkipReason, source: object, message: str | None = None) -> None:
        """Records an input once for each reason, however often its directory is traversed.

        Args:
            reason: Why it was skipped.
            source: The input, which is identified by its `str`.
            message: An explanation to log immediately. Without one, only the summary has the input.
        """
        messages = self._messages.setdefault(reason, {})
        if message and str(source) not in messages and not self._is_silent:
            logger.warning("skipped: %s", message)
        messages[str(source)] = message

    def count(self, reason: SkipReason) -> int:
        """Returns the number of inputs that were skipped for `reason`."""
        return len(self._messages.get(reason, ()))

    def summarize(self) -> list[str]:
        """Returns one line for each reason, with its count and its first few inputs."""
        return [self._summarize_reason(reason) for reason in self._messages]

    def log_summary(self) -> None:
        """Logs the summary as one warning, unless nothing was skipped."""
        if lines := self.summarize():
            logger.warning("Left out:\n  %s", "\n  ".join(lines))

    def list_messages(self) -> list[str]:
        """Returns each input's message, or the summary line of a reason whose inputs have none."""
        lines = []
        for reason, messages in self._messages.items():
            input_messages = [message for message in messages.values() if message]
            lines += input_messages or [self._summarize_reason(reason)]
        return lines

    def _summarize_reason(self, reason: SkipReason) -> str:
        names = list(self._messages[reason])
        examples = names[:_MAX_EXAMPLE_COUNT]
        if len(names) > _MAX_EXAMPLE_COUNT:
            examples.append("…")
        return f"{reason}: {len(names):,} ({', '.join(examples)})"
