"""Where runwatch meets an optimizer."""
