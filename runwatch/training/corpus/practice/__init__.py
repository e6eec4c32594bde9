"""Problems as people pose them: in natural units, badly scaled, within generous bounds."""

from runwatch.training.corpus.practice.family import Family
from runwatch.training.corpus.practice.suites import SUITES

__all__ = ["SUITES", "Family"]
