## Manual pages, completion and the Debian package.
