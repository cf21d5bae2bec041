# shellcheck shell=sh disable=SC2034,SC2154
# The first process of every container. Its settings arrive as one line on stdin, so that the
# container's configuration holds no variable; boot.rs writes that line and names what it sets.
exec 2>&1 3<&0 </dev/null
ocdock_newline='
'
IFS= read -r ocdock_settings <&3 || {
    rm -rf /host-auth 2>/dev/null
    exit 125
}
eval "$ocdock_settings"

ocdock_leave() {
    kill -KILL -1 2>/dev/null
    eval "$ocdock_wipe"
    exit "$1"
}

for ocdock_folder in "$ocdock_home" "$ocdock_workdir"; do
    [ -d "$ocdock_folder" ] || mkdir -p -- "$ocdock_folder" || ocdock_leave 125
done
(
    umask 077
    printf '%s\n' "$ocdock_enter" >/dev/shm/.ocdock-enter || exit
    [ -z "$ocdock_has_logins" ] || cp -R /host-auth/. "$ocdock_home"
) || ocdock_leave 125
echo 'ocdock: container ready'

# Stdin ends when ocdock does, even by kill -9. Nothing may run on after that.
ocdock_wait_for_the_end() {
    while read -r _ <&3; do :; done
}

if [ "$#" -eq 0 ]; then
    # A node would log what programs write to /proc/1/fd/1, unmasked. To close the stream would end the input.
    exec 4>&1 >/dev/null 2>&1
    # Only a shell that waits for a child reaps orphans. That child may be killed with all the others.
    until (ocdock_wait_for_the_end); do :; done
    ocdock_leave 0
fi

if [ -n "$ocdock_is_first_process" ]; then
    # From in here the first process can only be asked to end. If it will not, the reaper on the host ends it.
    (
        trap '' HUP INT QUIT TERM
        ocdock_wait_for_the_end
        eval "$ocdock_wipe"
        while kill -TERM 1; do
            kill -KILL -1
            sleep 1 || exit
        done
    ) >/dev/null 2>&1 &
    exec 3<&-
    eval "$ocdock_enter"
    ocdock_exec "$@"
fi

(
    trap '' HUP INT QUIT TERM
    ocdock_wait_for_the_end
    # Again and again, as the job may not have been started yet.
    while :; do kill -KILL -1 2>/dev/null; done
) &
(
    exec 3<&-
    eval "$ocdock_enter"
    ocdock_exec "$@"
)
ocdock_leave "$?"
