"""How well `"stop"` keeps its promise, and what it wastes."""
