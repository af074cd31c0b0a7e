"""Finding copies of held-out inputs, in labelled data and in the open set."""
