#!/bin/sh
# Prints a program's manual page. Whatever --help says comes from there, so the two cannot disagree.
# Usage: manual.sh PROGRAM TEMPLATE
#
# The template is roff. Its line @USAGE@ becomes the synopsis and the start of the description,
# @OPTIONS@ the commands, options and exit statuses, and @EXAMPLES@ the examples.
set -eu
program=$1

# Prints the part $1 of the help on standard input: synopsis, description, examples, commands,
# options or statuses. The roff in $2 comes first, if there is such a part. A group of options has
# its title after the roff in $3.
convert() {
    sed 's/\\/\\e/g; s/-/\\-/g; s/~/\\(ti/g; s/\^/\\(ha/g'"; s/'/\\\\(aq/g" |
        awk -v part="$1" -v heading="${2-}" -v title_macro="${3-}" '
        BEGIN { state = "synopsis" }
        state == "synopsis" && !/^(Usage:| ) / { state = "description" }
        follows_blank && /^[A-Z].*:$/ {
            title = substr($0, 1, length - 1)
            state = title == "Exit status" ? "statuses" : \
                title ~ /^(Commands|Examples)$/ ? tolower(title) : "options"
            follows_blank = 0
            next
        }
        { starts_paragraph = follows_blank; follows_blank = !NF }
        state != part || !NF { next }
        !has_begun++ && heading { print heading }
        state == "options" && title { print title_macro " " title; title = "" }
        state == "synopsis" { sub(/^(Usage:)? */, ""); $1 = "\\fB" $1 "\\fR"; print $0 "\n.br"; next }
        state == "examples" {
            if (sub(/^  # /, "") || has_begun == 1) print ".PP"
            print (sub(/^  /, "") ? ".RS 4\n.EX\n" $0 "\n.EE\n.RE" : $0 ":")
            next
        }
        /^  [^ ]/ && match(substr($0, 3), /  +/) {
            term = substr($0, 3, RSTART - 1)
            print ".TP\n\\fB" term "\\fR\n\\&" substr($0, 2 + RSTART + RLENGTH)
            next
        }
        starts_paragraph { print ".PP" }
        { sub(/^ */, ""); print "\\&" $0 }'
}

# A command's section leaves out the general options, which the program has with no command too.
print_commands() {
    for command in $(echo "$help" | sed -n '/^Commands:$/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
        command_help=$("$program" "$command" --help | sed '/^General options:$/,$d')
        echo "$command_help" | convert synopsis ".SS $command"
        echo "$command_help" | convert description
        echo "$command_help" | convert examples
        echo "$command_help" | convert options '' '.PP\n.I'
    done
}

print_options() {
    echo "$help" | convert commands '.SH COMMANDS'
    print_commands
    echo "$help" | convert options '.SH OPTIONS' .SS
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
    @EXAMPLES@) echo "$help" | convert examples '.SH EXAMPLES' ;;
    *) printf '%s\n' "$line" ;;
    esac
done <"$2"
