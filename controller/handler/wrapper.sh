#!/bin/sh
# Runs a command so that it can be found again, stopped, and read from after the connection has gone. It is started as
# sh -c 'eval "$0"' THIS_TEXT followed by one of:
#
#   start  UID ID KEEP OLD GRACE SECONDS OUT_LIMIT ERR_LIMIT SIZE [NAME=VALUE...] -- COMMAND...
#   attach UID ID KEEP OLD GRACE
#   stop   UID ID KEEP OLD GRACE
#   sweep  UID ID KEEP OLD GRACE
#
# The record of a run is a directory named after ID. It is removed once reported unless KEEP is set, and so are those
# of the IDs in OLD. Other versions of this script read and write records too, so their files keep their meaning.
#
# An empty line of output tells that the run is under way and no longer needs the connection. Then comes the verdict:
# "exit CODE", "expired", "stopped", "refused CAUSE" or "lost CAUSE". The ends of the command's two streams follow.
#
# A shell ignores SIGINT and SIGQUIT in whatever it starts with &, for good. So no ancestor of the command is started so.

# Moves a word into the environment, and adds a reference to it to _references.
stash() {
  _count=$((_count + 1))
  export "_berth_$_count=$1"
  _references="$_references \"\$_berth_$_count\""
  _berth_names="$_berth_names _berth_$_count"
}

# Stashes the container's variables that the shell has changed or dropped, or that this script may change.
stash_environment() {
  set -f
  _marks=$(printf '\036\037')
  IFS=${_marks%?} _passed=
  # shellcheck disable=SC2013 # the entries are split at IFS
  for _entry in $(tr '\000\036' '\036\037' <"/proc/$$/environ"); do
    # One that holds either byte cannot be read back exactly, so it stays as the shell has it.
    case $_entry in *"${_marks#?}"*) continue ;; esac
    case ${_entry%%=*} in
      '' | -* | "$_entry") ;;
      [0-9]* | *[!A-Za-z0-9_]*)
        # It may be a secret, so it stands in a command line only if the shell would drop it.
        case ${_passed:=$(env)} in *"$_entry"*) ;; *) stash "$_entry" ;; esac
        ;;
      _* | PWD | OLDPWD | SHLVL) stash "$_entry" ;;
      *) eval "[ \"\${${_entry%%=*}-}\" = \"\${_entry#*=}\" ]" || stash "$_entry" ;;
    esac
  done
}

# Starts again with a command line that holds only the ID, or pgrep -f and pkill -f would find their patterns here.
hide_arguments() {
  _count=0 _references='' _berth_names='_berth _berth_names _berth_arguments _berth_environment'
  [ "$1" != start ] || stash_environment 2>/dev/null
  export _berth_environment="$_references"
  _references=
  for _word; do stash "$_word"; done
  export _berth="$0" _berth_arguments="$_references" _berth_names
  # shellcheck disable=SC2016 # for the next shell to expand
  exec sh -c 'eval "$_berth"' "$3"
}

[ $# -eq 0 ] || hide_arguments "$@"
eval "set -- $_berth_arguments"
_mode=$1 _uid=$2 _id=$3 _keep=$4 _old=$5 _grace=$6
_shm=/dev/shm/.berth-$_id _tmp=/tmp/.berth-$_id
shift 6
exec 8>&1 9>&2 2>/dev/null

conclude() {
  echo "$*"
  exit 0
}

# Whoever makes the directory first decides: a start that comes after an attach or a stop runs nothing.
claim() {
  for _dir in "$_shm" "$_tmp"; do
    [ -d "$_dir" ] && return 1
    mkdir -m 700 "$_dir" && return 0
    [ -d "$_dir" ] && return 1
  done
  conclude refused "neither /dev/shm nor /tmp is writable"
}

# put NAME VALUE. A full file system still takes an empty file, so there the value goes into its name.
put() {
  echo "$2" >"$_dir/$1" || true >"$_dir/$1=$2"
}

# get NAME: sets _value.
get() {
  read -r _value <"$_dir/$1" && return
  set -- "$_dir/$1="*
  shift $(($# - 1))
  [ -e "$1" ] && _value=${1##*=}
}

# put_own_pid NAME. In a subshell, $$ is the parent's.
put_own_pid() {
  read -r _value _ </proc/self/stat
  put "$1" "$_value"
}

# find_room NAME SIZE: sets _file to one that can hold that much.
find_room() {
  for _file in "$_shm/$1" "$_tmp/$1"; do
    [ -d "${_file%/*}" ] || mkdir -m 700 "${_file%/*}"
    (printf "%$2s" '' >"$_file") && return
    true >"$_file"
  done
  return 1
}

# A process ID means nothing once the container has restarted, so look at the command line.
is_supervised() {
  get runner && grep -q -e "$_id" "/proc/$_value/cmdline"
}

nap() {
  sleep 0.05 || sleep 1
}

# The environment finds the children that have left the process group. They are listed first, so that each process
# gets the signal once, and none gets it that was started to handle it.
signal() {
  _strays=$(grep -l "BERTH_RUN=$_id" /proc/[0-9]*/environ | while IFS=/ read -r _ _ _member _; do
    [ "$_member" = "$_pid" ] || grep -q ") . [0-9]* ${_pid:-none} " "/proc/$_member/stat" || echo "$_member"
  done)
  # Without --, for which Busybox reports a failure after it has sent the signal.
  [ -z "$_pid" ] || kill "-$1" "-$_pid" || kill "-$1" "$_pid"
  for _member in $_strays; do kill -s "$1" "$_member"; done
}

# Zombies do not count.
is_running() {
  { [ -n "$_pid" ] && ! get verdict; } ||
    grep -q -e "BERTH_RUN=$_id" -e ") [^Z] [0-9]* ${_pid:-none} " /proc/[0-9]*/environ /proc/[0-9]*/stat
}

# Several shells may do this at once. Only the first sends SIGTERM.
halt() {
  _pid=
  is_supervised && get pid && _pid=$_value
  mkdir "$_dir/signalled" && signal TERM
  sleep 0.001 || _grace=$((${_grace%.*} + 1))
  sleep "$_grace" &
  _timer=$!
  while kill -0 "$_timer" && is_running; do nap; done
  kill -s KILL "$_timer"
  wait "$_timer"
  signal KILL
}

# outlasts SECONDS: succeeds if no line has come after that long. Nothing polls, and no child is left unreaped.
outlasts() {
  exec 4<&0
  sleep "$1" &
  _timer=$!
  {
    read -r _ <&4
    kill -s KILL "$_timer"
  } &
  wait "$_timer"
}

# Killing the relay makes tail write what it has, when a daemon holds the pipe open. That one's later output is dropped.
collect() {
  exec 7>"$_dir/$1.end" 3<"$_dir/$1.pipe" 8>&- 9>&-
  {
    cat <&3 &
    put "$1.relay" $!
    wait
    true >"$_dir/$1.relayed"
  } | tail -c "$2" >&7
  exec 7>&-
  if [ -e "$_dir/lingering" ]; then
    cat <&3 >/dev/null &
  fi
}

let_daemons_go() {
  true >"$_dir/lingering"
  for _stream in out err; do
    [ ! -e "$_dir/$_stream.relayed" ] && get "$_stream.relay" && kill -s KILL "$_value"
  done
}

become_command() {
  exec >"$_dir/out.pipe" 7>"$_dir/err.pipe" 5<&- 6<&- 8>&- 9>&-
  put_own_pid pid
  [ ! -e "$_dir/stopped" ] || exit
  ! command -v setsid >/dev/null || set -- setsid "$@"
  # env would take a program with = in its name for a variable.
  if [ "$1" = "${1#*=}" ] && command -v env >/dev/null; then
    eval "set -- env -u _ -u PWD -u OLDPWD -u SHLVL $_berth_environment \"\$@\""
  fi
  # shellcheck disable=SC2086 # a list of names
  unset $_berth_names
  export BERTH_RUN="$_id"
  exec "$@" 2>&7 7>&-
}

execute() {
  (become_command "$@")
  _verdict="exit $?"
  [ ! -e "$_dir/stopped" ] || _verdict=stopped
  [ ! -e "$_dir/expired" ] || _verdict=expired
  # The command may have cleaned up the directory that held the record.
  [ -d "$_dir" ] || mkdir -m 700 "$_dir"
  put verdict "$_verdict"
  # Its children have the rest of the grace.
  [ ! -d "$_dir/signalled" ] || halt
}

# The input is a pipe, as under kubectl exec. What the command leaves of it is read here, so that the writer ends.
execute_with_input() {
  if [ -z "$_input" ]; then
    execute "$@" </dev/null
  else
    cat <"$_input" | {
      execute "$@"
      cat >/dev/null
    }
  fi
}

# With no room for the output, only this connection can have it.
save_output() {
  if find_room out "$_out_limit" && _out=$_file && find_room err "$_err_limit"; then
    cat <&5 >"$_out"
    cat <&6 >"$_file"
  else
    [ -z "$_out" ] || true >"$_out"
    true >"$_dir/unsaved"
    get verdict
    [ -e "$_dir/stopped" ] || { (echo "$_value" >&8) && cat <&5 >&8 && cat <&6 >&9; }
    cat <&5 >/dev/null
    cat <&6 >/dev/null
  fi
}

supervise() {
  exec >/dev/null
  put_own_pid runner
  collect out "$_out_limit" &
  collect err "$_err_limit" &
  exec 5<"$_dir/out.end" 6<"$_dir/err.end"
  {
    execute_with_input "$@"
    echo
  } | {
    outlasts "$_seconds" && true >"$_dir/expired" && halt
    wait
  }
  _out=
  {
    save_output
    echo
  } | {
    outlasts 1 && let_daemons_go
    wait
  }
  wait
  true >"$_dir/done"
}

start() {
  _seconds=$1 _out_limit=$2 _err_limit=$3 _size=$4 _input=
  shift 4
  while [ "$1" != -- ]; do
    export "${1?}"
    shift
  done
  shift
  claim || conclude lost "the run was given up before it began"
  put runner $$
  # The whole payload is here before the command starts, so a cut connection cannot hand it a part.
  if [ "$_size" -gt 0 ]; then
    find_room in "$_size" || give_up "neither /dev/shm nor /tmp has room for the payload"
    _input=$_file
    cat >"$_input"
    [ "$(wc -c <"$_input")" -eq "$_size" ] || give_up "the payload did not arrive whole, or there is no room for it"
  fi
  mkfifo "$_dir/out.pipe" "$_dir/err.pipe" "$_dir/out.end" "$_dir/err.end" || give_up "mkfifo failed or is missing"
  (echo)
  # A process of its own, which goes on if the runtime kills this one.
  (supervise "$@")
  [ -d "$_dir" ] && [ ! -e "$_dir/stopped" ] || exit 0
}

give_up() {
  rm -rf "$_shm" "$_tmp"
  conclude refused "$1"
}

await() {
  until [ -e "$_dir/done" ]; do
    # The second look covers the moment in which the file is being written.
    is_supervised || { nap && is_supervised; } || break
    nap
  done
}

show() {
  for _file in "$_shm/$1" "$_tmp/$1"; do
    [ ! -s "$_file" ] || cat "$_file"
  done
}

report() {
  if [ ! -e "$_dir/done" ] || ! get verdict; then
    halt
    echo lost "the container has no result of the run: it restarted, or the run was killed or never began"
  elif [ ! -e "$_dir/unsaved" ]; then
    echo "$_value"
    show out
    show err >&9
  elif [ "$_mode" != start ]; then
    echo "$_value"
    echo "berth: the output is lost, because neither /dev/shm nor /tmp had room for it" >&9
  fi
  [ -n "$_keep" ] || rm -rf "$_shm" "$_tmp"
}

remove() {
  for _name; do
    set -- "$@" "/dev/shm/.berth-$_name" "/tmp/.berth-$_name"
    shift
  done
  rm -rf "$@"
}

# remove_marked FILE MINUTES: the records that have had this file for that long.
remove_marked() {
  find /dev/shm/.berth-*/"$1" /tmp/.berth-*/"$1" -mmin "+$2" | while read -r _name; do
    _name=${_name%/*}
    remove "${_name#*/.berth-}"
  done
}

# The API addresses a pod by name, which another pod may have taken.
[ "${BERTH_INSTANCE_UID:-$_uid}" = "$_uid" ] || conclude refused "another pod has taken the name of the instance"
# Beside the run, which would otherwise wait for it.
if [ -n "$_old" ]; then
  # shellcheck disable=SC2086 # a list of IDs
  remove $_old 8>&- 9>&- >/dev/null &
fi

case $_mode in
  start)
    start "$@"
    report
    ;;
  attach)
    echo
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
    if ! get verdict; then
      true >"$_dir/stopped"
      (echo)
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
