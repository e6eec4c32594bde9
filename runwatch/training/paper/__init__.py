"""The fixed-horizon LSTM of the paper, over the encodings ff, ffs and iela."""
