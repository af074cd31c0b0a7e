"""Running stages: on Ray Tune, Ray Data and Ray Train, or in this process."""
