"""SAM 2's encoder and decoder, rearranged for onnxruntime on a CPU. Both use the parameters of a `Sam2Model`."""
