"""Writes a timeline as the text export of torch_npu."""
