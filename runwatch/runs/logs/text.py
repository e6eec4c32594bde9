"""Bytes in any encoding, cut anywhere, as whole lines."""

import codecs
import io
import re
from collections.abc import Sequence

import charset_normalizer

from runwatch.common.errors import RunFileError

LONGEST_LINE = 64 * 1024**2

_SAMPLE = 16 * 1024
_RECENT = 4 * 1024
_NOT_ASCII = bytes(range(128, 256))
_DECORATION = re.compile(r"\x1b\[[\d;]*[mK]|[\0\ufeff]")
_NUMBER = r"[-+]?\d[\d.,]*(?:[eEdD][-+]?\d*)?"
_LAST_NUMBER = re.compile(r"(\d+)([.,]\d*)?([eEdD][-+]?\d*)?$")


def fault(source: str, line: int, cause: str) -> RunFileError:
    return RunFileError(f"{source}, line {line}: {cause}")


class Lines:
    """Holds a half-written line back until its end arrives."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._head = b""
        self.unfinished = ""
        self._recent = ""

    def feed(self, data: bytes, final: bool = False) -> str:
        """The lines that `data` completes, each with its line feed."""
        if self._decoder is None:
            self._head += data
            has_line = b"\n" in self._head or b"\r" in self._head or len(self._head) > _SAMPLE
            if not (final or (has_line and len(self._head) >= 4)):
                return ""
            self._decoder, data, self._head = self._decoder_for(self._head), self._head, b""
        text = self.unfinished + self._decoder.decode(data, final)
        end = text.rfind("\n") + 1
        text, self.unfinished = _plain(text[:end]), text[end:]
        if len(self.unfinished) > LONGEST_LINE:
            raise RunFileError(f"{self._source} has a line of more than 64 MiB. Is it a log?")
        self._recent = (self._recent + text[-_RECENT:])[-_RECENT:]
        return text

    @property
    def last_line(self) -> str:
        """What follows the last line end."""
        return _plain(self.unfinished)

    def looks_cut(self, delimiter: str) -> bool:
        lines = [*self._recent.splitlines(), self.last_line]
        *before, last = (line.replace(",", ";") if delimiter == "," else line for line in lines)
        return _is_cut(last, before)

    def _decoder_for(self, head: bytes) -> io.IncrementalNewlineDecoder:
        # The sample must not end inside a character.
        sample = head[: min(len(head), _SAMPLE) // 4 * 4].rstrip(_NOT_ASCII)
        # Tables and progress bars look like no language, so valid UTF-8 is not put to a vote.
        is_utf8 = b"\0" not in sample and sample.decode(errors="ignore").encode() == sample
        encoding = "utf-8" if is_utf8 else self._guess(sample)
        decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
        return io.IncrementalNewlineDecoder(decoder, translate=True)

    def _guess(self, sample: bytes) -> str:
        guess = charset_normalizer.from_bytes(sample).best()
        if guess is None:
            raise RunFileError(f"{self._source} is no text log. Save a spreadsheet as CSV.")
        return guess.encoding


def _plain(text: str) -> str:
    """Without typography, colours, byte-order marks, or the zeros of a file truncated in use."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{MINUS SIGN}", "-")
    return _DECORATION.sub("", text) if any(mark in text for mark in "\x1b\0\ufeff") else text


def _is_cut(line: str, before: Sequence[str]) -> bool:
    """Whether the line stops short of a field, or of a number like those that end other lines."""
    ending = line.rstrip()[-1:]
    if line.count("{") > line.count("}"):
        return True
    if ending in ",;=:-+" and not any(other.rstrip().endswith(ending) for other in before):
        return True
    last, words = _LAST_NUMBER.search(line[-_RECENT:]), _words(line)
    alike = [found for b in before if _words(b) == words and (found := _LAST_NUMBER.search(b))]
    if last is None or not alike:
        return False
    return _begins(last[0], alike[-1][0]) or all(
        _begins(_shape(last), _shape(other)) for other in alike[-5:]
    )


def _words(line: str) -> list[str]:
    return re.sub(_NUMBER, " ", line).split()


def _shape(number: re.Match) -> str:
    """47.25 and 3.5 have one shape, 4 another. Every digit of an exponent counts."""
    _, fraction, exponent = number.groups("")
    return "0" + re.sub(r"\d+", "0", fraction) + re.sub(r"\d", "0", exponent).replace("-", "+")


def _begins(part: str, whole: str) -> bool:
    return whole.startswith(part) and part != whole
