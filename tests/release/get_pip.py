"""Gives ansible-test's environments their pip from the package index, so that the tests need no other server.

ansible-test runs the bootstrap script in its cache, with the pip that it wants among the arguments.
"""

import ensurepip
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    # Debian keeps the wheel outside the standard library.
    folders = (Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels"))
    sys.path.insert(0, str(next(wheel for folder in folders for wheel in folder.glob("pip-*.whl"))))
    wanted = [word for word in sys.argv[1:] if word not in ("--no-setuptools", "--no-wheel")]
    sys.argv[1:] = ["install", "--force-reinstall", *wanted]
    runpy.run_module("pip", run_name="__main__")
