# usage: awk -v root=FOLDER -f exports.awk HEADER_LIST SYMBOLS
# Prints a version script that exports what the listed headers declare. A line of SYMBOLS is nm's,
# then a tab and the demangled name.
#
# The headers have been through clang-format, so what belongs to a namespace begins in column 1.

function read_header(path,    line, space, outer, name, is_nested) {
  while ((getline line < path) > 0) {
    sub(/\/\/.*/, "", line)
    sub(/\[\[[a-z_]+\]\] /, "", line)
    is_nested = line ~ /^ /
    if (match(line, /^namespace [a-z_:]+/)) {
      name = substr(line, 11, RLENGTH - 10)
      space = name ~ /^weir/ ? name : "weir::" name
    } else if (line ~ /^}  *$/) {  # All that is left of "}  // namespace".
      space = "weir"
    } else if (line ~ /^ *(class|struct|enum)[^;(]*\{/) {
      name = line
      sub(/^ *(enum class|class|struct|enum) /, "", name)
      sub(/ .*/, "", name)
      if (!is_nested) outer = space "::" name
      types[is_nested ? outer "::" name : outer]
    } else if (!is_nested) {
      sub(/operator[^(]+/, "operator", line)
      while (match(line, /[A-Za-z0-9_]+\(/)) {
        functions[space "::" substr(line, RSTART, RLENGTH - 1)]
        line = substr(line, RSTART + RLENGTH)
      }
    }
  }
}

# An overload that takes an internal type is internal, though it has a public name.
function names_only_public_types(text) {
  while (match(text, /weir(::[A-Za-z0-9_]+)+/)) {
    if (!(substr(text, RSTART, RLENGTH) in types)) return 0
    text = substr(text, RSTART + RLENGTH)
  }
  return 1
}

function is_public(kind, symbol,    name, owner) {
  if (sub(/^(vtable|typeinfo|typeinfo name) for /, "", symbol)) return symbol in types
  # A weak symbol is an inline function or a template, which each program compiles for itself.
  if (kind != "T" || !match(symbol, /^weir(::[A-Za-z0-9_~]+)+/)) return 0
  name = owner = substr(symbol, 1, RLENGTH)
  symbol = substr(symbol, RLENGTH + 1)
  sub(/::[^:]*$/, "", owner)
  return (name in functions || owner in types) && names_only_public_types(symbol)
}

BEGIN { FS = "\t"; print "{\n  global:" }
NR == FNR { read_header(root "/" $0); next }
{
  split($1, fields, " ")
  if (is_public(fields[2], $2)) print "    " fields[3] ";"
}
END { print "  local: *;\n};" }
