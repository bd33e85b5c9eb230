## The built-in kernel library.
