#!/bin/sh
# Prints a program's manual page. Whatever --help says comes from there, so the two cannot disagree.
# Usage: manual.sh PROGRAM TEMPLATE
#
# The template is roff. Its line @USAGE@ becomes the synopsis and the start of the description, and
# @OPTIONS@ the commands, options and exit statuses.
set -eu
program=$1

# Prints the part $1 of the help on standard input: synopsis, description, commands, options or
# statuses. The roff in $2 comes first, if there is such a part.
convert() {
    sed 's/\\/\\e/g; s/-/\\-/g; s/~/\\(ti/g'"; s/'/\\\\(aq/g" | awk -v part="$1" -v heading="${2-}" '
        BEGIN { state = "synopsis" }
        /^Exit status: / { state = "statuses"; sub(/^Exit status: /, "") }
        /^[A-Z][a-z]*:$/ { state = tolower(substr($0, 1, length - 1)); next }
        state == "synopsis" && !/^(Usage:| ) / { state = "description" }
        state != part || !NF { next }
        !has_begun++ && heading { print heading }
        state == "synopsis" { sub(/^(Usage:)? */, ""); $1 = "\\fB" $1 "\\fR"; print $0 "\n.br"; next }
        state == "statuses" { statuses = statuses " " $0; next }
        /^  [^ ]/ && match(substr($0, 3), /  +/) {
            term = substr($0, 3, RSTART - 1)
            print ".TP\n\\fB" term "\\fR\n\\&" substr($0, 2 + RSTART + RLENGTH)
            next
        }
        { sub(/^ */, ""); print "\\&" $0 }
        END {
            sub(/\.$/, "", statuses)
            count = split(statuses, each, ";")
            for (i = 1; i <= count; i++)
                print ".TP\n.B" substr(each[i], 1, 2) "\n" substr(each[i], 4)
        }'
}

# A command's section leaves out the options that the program has with no command.
print_commands() {
    for command in $(echo "$help" | sed -n '/^Commands:$/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
        own=$("$program" "$command" --help | grep -vxF "$(echo "$help" | grep '^  -')")
        echo "$own" | convert synopsis ".SS $command"
        echo "$own" | convert description
        echo "$own" | convert options
    done
}

print_options() {
    echo "$help" | convert commands '.SH COMMANDS'
    print_commands
    echo "$help" | convert options '.SH OPTIONS'
    echo "$help" | convert statuses '.SH EXIT STATUS'
}

help=$("$program" --help)
while IFS= read -r line; do
    case $line in
    @USAGE@)
        echo "$help" | convert synopsis '.SH SYNOPSIS'
        echo "$help" | convert description '.SH DESCRIPTION'
        ;;
    @OPTIONS@) print_options ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$2"
