---
# What ansible-builder adds to an image for this collection. It needs no Python package beside ansible-core.
version: 1
dependencies:
  system: meta/ee-bindep.txt
