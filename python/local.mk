## The Python package, which pip builds.

EXTRA_DIST += pyproject.toml setup.py MANIFEST.in bench/gpt2.py $(srcdir)/bench/pytorch/*.py \
    python/opscope/py.typed python/opscope/_native.pyi \
    $(srcdir)/python/native/*.[ch] $(srcdir)/python/opscope/*.py $(srcdir)/python/opscope/torch/*.py
