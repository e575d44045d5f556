#!/usr/bin/env bash
# Checks the built layers for what the compiler cannot see: files that call each other in a ring, and global state.
#
#   test/structure.sh LIBRARY...
set -euo pipefail

# Two allocators, which like malloc belong to the program and not to a process.
allowed_state='^libberth_base\.a:(json_arena|shared_text)\.c\.o:'

symbols() {
  nm -A --format=sysv "$@" | sed 's|^[^:]*/||' | tr -d ' ' | awk -F'|' 'NF == 7'
}

# Prints "CALLER CALLEE" for each pair of files.
calls() {
  awk -F'|' '{ split($1, at, ":"); file = at[1] ":" at[2] }
    $3 == "T" { home[at[3]] = file }
    $3 == "U" { wanted[file " " at[3]] }
    END { for (pair in wanted) { split(pair, of, " "); if (of[2] in home) print of[1], home[of[2]] } }'
}

table=$(symbols "$@")
edges=$(calls <<<"$table")
[[ -n $edges ]] || { echo "found no calls in $*" && exit 1; }
status=0
tsort <<<"$edges" >/dev/null || status=1
if awk -F'|' '$7 ~ /^\.(t?bss|t?data)/ && $7 !~ /rel\.ro/ && $1 !~ /:(__|\.)/ { print $1 }' <<<"$table" |
  grep -Ev "$allowed_state" | sed 's/^/global state: /' | grep .; then
  status=1
fi
exit $status
