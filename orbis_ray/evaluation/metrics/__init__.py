"""The built-in metrics, by family. Tasks list the ones that they give."""
