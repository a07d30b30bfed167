"""The timing model. It knows no file format."""
