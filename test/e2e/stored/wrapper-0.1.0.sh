#!/bin/sh
# Runs a command so that it can be found again, stopped, and read from after the connection has gone.
#
#   start  UID ID KEEP OLD SECONDS OUT_LIMIT ERR_LIMIT SIZE [NAME=VALUE...] -- COMMAND...
#   attach UID ID KEEP OLD
#   stop   UID ID KEEP OLD
#   sweep  UID ID KEEP OLD
#
# The record of a run is a directory named after ID. It is removed once reported unless KEEP is set, and so are those
# of the IDs in OLD. The first line of output is the verdict: "exit CODE", "expired", "stopped", "refused CAUSE" or
# "lost CAUSE". The ends of the command's two streams follow.
#
# Variables start with an underscore so that none replaces one that the container exports.
_mode=$1 _uid=$2 _id=$3 _keep=$4 _old=$5
shift 5
exec 9>&2 2>/dev/null

conclude() {
  echo "$*"
  exit 0
}

# Whoever makes the directory first decides: a start that comes after an attach or a stop runs nothing.
claim() {
  for _dir in "/dev/shm/.berth-$_id" "/tmp/.berth-$_id"; do
    [ -d "$_dir" ] && return 1
    mkdir -m 700 "$_dir" && return 0
    [ -d "$_dir" ] && return 1
  done
  conclude refused "neither /dev/shm nor /tmp is writable"
}

# A process ID means nothing once the container has restarted, so look at the command line.
is_supervised() {
  read -r _runner <"$_dir/runner" && grep -q -e "$_id" "/proc/$_runner/cmdline"
}

nap() {
  sleep 0.05 || sleep 1
}

# The environment finds the children that have left the process group.
signal() {
  [ -z "$_pid" ] || kill -s "$1" -- "-$_pid" || kill -s "$1" "$_pid"
  grep -l "BERTH_RUN=$_id" /proc/[0-9]*/environ | while IFS=/ read -r _ _ _member _; do
    kill -s "$1" "$_member"
  done
}

halt() {
  _pid=
  is_supervised && read -r _pid <"$_dir/pid"
  signal TERM
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    if [ -s "$_dir/verdict" ] || [ -z "$_pid" ]; then break; fi
    nap
  done
  signal KILL
}

# Killing the relay makes tail write what it has, when a daemon holds the pipe open. That one's later output is dropped.
collect() {
  exec 3<"$_dir/$1.pipe"
  {
    cat <&3 &
    echo $! >"$_dir/$1.relay"
    wait
    true >"$_dir/$1.relay"
  } | tail -c "$2" >"$_dir/$1"
  if [ -e "$_dir/lingering" ]; then
    cat <&3 >/dev/null &
  fi
}

execute() {
  (
    export BERTH_RUN="$_id"
    command -v setsid >/dev/null && exec setsid "$@"
    exec "$@"
  ) >"$_dir/out.pipe" 2>"$_dir/err.pipe" <"$_input" 4<&- &
  echo $! >"$_dir/pid"
  [ ! -e "$_dir/stopped" ] || kill -s KILL $!
  wait $!
  _verdict="exit $?"
  [ ! -e "$_dir/stopped" ] || _verdict=stopped
  [ ! -e "$_dir/expired" ] || _verdict=expired
  echo "$_verdict" >"$_dir/verdict"
}

# Each limit is a sleep that the awaited event kills, so nothing polls and no child is left unreaped.
supervise() {
  exec 4<&0
  sleep "$_seconds" &
  _timer=$!
  {
    execute "$@"
    kill -s KILL "$_timer"
  } &
  if wait "$_timer"; then
    true >"$_dir/expired"
    halt
  fi
  wait
  sleep 1 &
  _timer=$!
  {
    read -r _ <&4
    kill -s KILL "$_timer"
  } &
  if wait "$_timer"; then
    true >"$_dir/lingering"
    for _stream in out err; do
      read -r _relay <"$_dir/$_stream.relay" && kill -s KILL "$_relay"
    done
  fi
  wait
  true >"$_dir/done"
}

start() {
  _seconds=$1 _out_limit=$2 _err_limit=$3 _size=$4 _input=/dev/null
  shift 4
  while [ "$1" != -- ]; do
    export "${1?}"
    shift
  done
  shift
  claim || conclude lost "the run was given up before it began"
  echo $$ >"$_dir/runner"
  # The whole payload is here before the command starts, so a cut connection cannot hand it a part.
  if [ "$_size" -gt 0 ]; then
    _input=$_dir/in
    cat >"$_input"
    [ "$(wc -c <"$_input")" -eq "$_size" ] || give_up "the payload did not arrive whole, or there is no room for it"
  fi
  mkfifo "$_dir/out.pipe" "$_dir/err.pipe" || give_up "mkfifo failed or is missing"
  {
    exec >/dev/null 9>&-
    {
      collect out "$_out_limit" &
      collect err "$_err_limit" &
      wait
    } | supervise "$@"
  } &
  echo $! >"$_dir/runner"
  wait
  [ ! -e "$_dir/stopped" ] || exit 0
}

give_up() {
  rm -rf "$_dir"
  conclude refused "$1"
}

await() {
  until [ -e "$_dir/done" ]; do
    # The second look covers the moment in which the file is being written.
    is_supervised || { nap && is_supervised; } || break
    nap
  done
}

report() {
  if [ -e "$_dir/done" ] && read -r _verdict <"$_dir/verdict"; then
    echo "$_verdict"
    [ ! -s "$_dir/out" ] || cat "$_dir/out"
    [ ! -s "$_dir/err" ] || cat "$_dir/err" >&9
  else
    halt
    echo lost "the container has no result of the run: it restarted, or the run was killed or never began"
  fi
  [ -n "$_keep" ] || rm -rf "$_dir"
}

remove_old() {
  set --
  for _name in $_old; do
    set -- "$@" "/dev/shm/.berth-$_name" "/tmp/.berth-$_name"
  done
  exec rm -rf "$@"
}

# remove_marked FILE MINUTES: the records that have had this file for that long.
remove_marked() {
  find /dev/shm/.berth-*/"$1" /tmp/.berth-*/"$1" -mmin "+$2" | while read -r _name; do rm -rf "${_name%/*}"; done
}

# The API addresses a pod by name, which another pod may have taken.
[ "${BERTH_INSTANCE_UID:-$_uid}" = "$_uid" ] || conclude refused "another pod has taken the name of the instance"
# Beside the run, which would otherwise wait for it.
if [ -n "$_old" ]; then
  remove_old 9>&- >/dev/null &
fi

case $_mode in
  start)
    start "$@"
    report
    ;;
  attach)
    claim || await
    report
    ;;
  stop)
    # A record made here stays for a while, to bar a start that is still on its way.
    if claim; then
      true >"$_dir/barrier"
      remove_marked barrier 5
      conclude stopped
    fi
    if [ ! -s "$_dir/verdict" ]; then
      true >"$_dir/stopped"
      halt
    fi
    await
    report
    ;;
  sweep)
    # Records that a crashed leader did not get to remove.
    remove_marked "done" 1440
    ;;
esac
wait
exit 0
