"""OpenPose (Cao et al. 2017) and other networks with part affinity fields."""
