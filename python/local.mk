## The Python package.
