"""Where a growing log's bytes come from: a file, or a pipe."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

from runwatch.runs._read import BLOCK

POLL_SECONDS = 0.2

_PIPE_BLOCK = 64 * 1024
_FINGERPRINT = 1024
_LONGEST_GATHERING_SECONDS = 2


class Source(Protocol):
    name: str
    has_ended: bool

    def poll(self) -> Iterator[bytes | None]:
        """All that is new. None marks where another file has taken the place of the last."""

    def wait(self) -> None:
        """Sleep until it is worth polling again."""


class GrowingFile:
    """Follows a name, as `tail -F` does. It polls, since network file systems send no events."""

    has_ended = False

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        self._file: BinaryIO | None = None
        self._position, self._tail = 0, b""

    def poll(self) -> Iterator[bytes | None]:
        if self._file:
            # A file that was rotated away may have got its last lines since the last poll.
            with self._file as old, contextlib.suppress(OSError):
                if self._holds_what_was_read(old):
                    yield from self._rest_of(old)
            self._file = None
        try:
            self._file = file = self._path.open("rb", buffering=0)
        except FileNotFoundError:
            return
        if not self._holds_what_was_read(file):
            self._position, self._tail = file.seek(0), b""
            yield None
        yield from self._rest_of(file)

    def wait(self) -> None:
        time.sleep(POLL_SECONDS)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _holds_what_was_read(self, file: BinaryIO) -> bool:
        """Sizes and inodes miss a file that was emptied and has grown again."""
        file.seek(self._position - len(self._tail))
        return file.read(len(self._tail)) == self._tail

    def _rest_of(self, file: BinaryIO) -> Iterator[bytes]:
        while block := file.read(BLOCK):
            self._position += len(block)
            self._tail = (self._tail + block[-_FINGERPRINT:])[-_FINGERPRINT:]
            yield block


class Pipe:
    """Passes text through in a thread of its own, so that the job never waits for runwatch."""

    name = "standard input"

    def __init__(self, inlet: BinaryIO, outlet: BinaryIO) -> None:
        self.has_ended = False
        self._blocks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_wanted = True
        self._thread = threading.Thread(target=self._copy, args=(inlet, outlet), daemon=True)
        self._thread.start()

    def poll(self) -> Iterator[bytes | None]:
        """Until the writer pauses, so that a log that is piped in whole is judged whole."""
        deadline = time.monotonic() + _LONGEST_GATHERING_SECONDS
        while not self.has_ended and time.monotonic() < deadline:
            time.sleep(0 if self._blocks.qsize() else POLL_SECONDS)
            if not (blocks := [self._blocks.get() for _ in range(self._blocks.qsize())]):
                return
            self.has_ended = not blocks[-1]
            yield b"".join(blocks)

    def wait(self) -> None:
        """`poll` has waited already."""

    def drain(self) -> None:
        """Pass the rest through unread. A job that writes to a closed pipe is killed."""
        self._is_wanted = False
        self._thread.join()

    def _copy(self, inlet: BinaryIO, outlet: BinaryIO) -> None:
        try:
            while block := inlet.read(_PIPE_BLOCK):
                unwritten = block
                with contextlib.suppress(OSError):  # Whoever read our output may have gone.
                    while unwritten:
                        unwritten = unwritten[outlet.write(unwritten) :]
                if self._is_wanted:
                    self._blocks.put(block)
        finally:
            self._blocks.put(b"")
