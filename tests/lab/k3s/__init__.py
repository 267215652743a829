"""Our k3s units and scripts, around the stand-in in ../guest/k3s/."""
