"""A model folder, its ONNX graph, and the forecasts that come out of it."""
