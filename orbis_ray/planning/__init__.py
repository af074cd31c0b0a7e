"""From cells to the stages that they need, and the dry run."""
