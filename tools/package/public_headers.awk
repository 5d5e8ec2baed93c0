# usage: awk -v root=FOLDER -f public_headers.awk HEADER...
# Prints the headers, and all of Weir's that they reach.

function visit(header,    line, status) {
  if (header in seen) return
  seen[header]
  print header
  while ((status = (getline line < (root "/" header))) > 0) {
    if (sub(/^#include "weir\//, "", line) && sub(/".*/, "", line)) visit(line)
  }
  if (status < 0) {
    print "cannot read " root "/" header > "/dev/stderr"
    exit 1
  }
}

BEGIN { for (i = 1; i < ARGC; ++i) visit(ARGV[i]) }
