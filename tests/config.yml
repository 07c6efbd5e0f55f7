---
# For ansible-test: the oldest Python of a supported host.
modules:
  python_requires: ">=3.10"
