## The manual, completion, CI recipes and the Debian package.

dist_doc_DATA = README.md
manualdir = $(docdir)/docs
manual_DATA = $(srcdir)/docs/*.md
guidesdir = $(docdir)/docs/guides
guides_DATA = $(srcdir)/docs/guides/*.md
referencedir = $(docdir)/docs/reference
reference_DATA = $(srcdir)/docs/reference/*.*
internalsdir = $(docdir)/docs/internals
internals_DATA = $(srcdir)/docs/internals/*.*
examplesdir = $(docdir)/examples
examples_DATA = $(srcdir)/examples/*.*
recipesdir = $(examplesdir)/ci
dist_recipes_DATA = examples/ci/github.yml
dist_recipes_SCRIPTS = examples/ci/slurm.sh

## A program's page holds its --help, so it can be made only where the program runs.

program_pages = man/opscope-cache.1 man/opscope-gen.1 man/opscope-probe.1 man/opscope-run.1
page_templates = $(srcdir)/packaging/man/*.in
man_MANS = man/libopscope.3
if !CROSS_COMPILING
man_MANS += $(program_pages)
endif
CLEANFILES += $(man_MANS)

# The release's date is its changelog's, so that builds are reproducible.
release_date = $$(date -u +%F -d "$$(sed -n '/^ -- /{s/.*>  //p;q}' $(srcdir)/debian/changelog)")
FILL_PAGE = sed "s|[@]DATE@|$(release_date)|; s|[@]VERSION@|$(VERSION)|; s|[@]DOCDIR@|$(docdir)|"

man/libopscope.3: packaging/man/libopscope.3.in Makefile
	$(AM_V_GEN)$(MKDIR_P) man && $(FILL_PAGE) $(srcdir)/packaging/man/$(@F).in > $@.new && mv $@.new $@

$(program_pages): $(bin_PROGRAMS) $(page_templates) packaging/manual.sh Makefile
	$(AM_V_GEN)$(MKDIR_P) man && page=$(@F) && \
	$(SHELL) $(srcdir)/packaging/manual.sh ./$${page%.1} $(srcdir)/packaging/man/$$page.in > $@.in && \
	$(FILL_PAGE) $@.in > $@.new && mv $@.new $@ && rm $@.in

## bash-completion loads a file when a command of its name is first completed.

completionsdir = $(datadir)/bash-completion/completions

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(completionsdir)"
	for program in $(bin_PROGRAMS); do \
	    $(INSTALL_DATA) $(srcdir)/packaging/completion.bash "$(DESTDIR)$(completionsdir)/$$program" || exit; \
	done

uninstall-local:
	for program in $(bin_PROGRAMS); do rm -f "$(DESTDIR)$(completionsdir)/$$program"; done

## make deb: the source package and the binary ones, from the release tarball, in deb/.

deb: dist
	rm -rf deb && mkdir deb && tar -xzf $(distdir).tar.gz -C deb
	cd deb/$(distdir) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --no-sign
	rm -rf deb/$(distdir)
.PHONY: deb

EXTRA_DIST += $(page_templates) packaging/completion.bash \
    packaging/check-installs.sh packaging/manual.sh debian/changelog debian/control \
    debian/copyright debian/not-installed debian/rules debian/source/format \
    $(srcdir)/debian/*.install $(srcdir)/debian/*.symbols
