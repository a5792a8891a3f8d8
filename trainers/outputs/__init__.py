"""What a model hands over: a table of answers, sorted folders, and an ONNX file."""
