"""Tables, and their Markdown, LaTeX and terminal forms."""
