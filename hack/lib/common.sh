# shellcheck shell=bash
# What every script in hack/ starts with: paths, messages, waiting and installing Debian packages.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${BERTH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/berth}
PATH=$PATH:/usr/sbin:/sbin
export ROOT CACHE
source "$ROOT/hack/lib/packages.sh"

say() {
  echo "${0##*/}: $*" >&2
}

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script and exits with the given status.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit "$1"
}

have() {
  command -v "$1" >/dev/null
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_root REASON
need_root() {
  ((EUID != 0)) || return 0
  have sudo || die "$1 needs root, and there is no sudo"
  say "$1 needs root: using sudo"
  sudo true || die "$1 needs root, and sudo refused"
}

# wait_for SECONDS COMMAND...: repeats a command quietly until it succeeds.
wait_for() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# locked NAME COMMAND...: runs a command while no other script of this user runs one under that name.
locked() {
  mkdir -p "$CACHE/locks"
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"$CACHE/locks/$1"
}

# Prints a short digest of standard input.
digest() {
  sha256sum | cut -c1-16
}

installed_packages() {
  dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u
}

# install_packages PACKAGE[|OTHER][:COMMAND]...
# Installs those that are missing. OTHER stands in where the release has no PACKAGE. A COMMAND on PATH makes its
# package unnecessary, so that Docker's own containerd, for one, is left in place.
install_packages() {
  local present entry missing=()
  have dpkg-query || {
    say "this is not a Debian system: make sure that these are installed: $*"
    return
  }
  present=$(installed_packages)
  for entry; do
    [[ $entry == *:* ]] && have "${entry#*:}" && continue
    entry=${entry%:*}
    grep -qxF -e "${entry%|*}" -e "${entry#*|}" <<<"$present" || missing+=("$entry")
  done
  ((${#missing[@]})) || return 0
  need_root "installing ${missing[*]}"
  say "installing ${missing[*]}"
  locked apt as_root "$ROOT/hack/lib/apt-install" "${missing[@]}"
}
