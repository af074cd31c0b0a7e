"""Tables: reading their files, and what each column means."""
