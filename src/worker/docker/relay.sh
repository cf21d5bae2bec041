# shellcheck shell=sh
# Carries TCP connections between a container's network and ocdock, under busybox. relay.rs is the other end.
# It is kept at /dev/shm/relay, and its first argument names one of the functions below.
#
# busybox has two `nc`s, and the usual one does not tell when its peer has finished. So `nc` only makes
# the connection, and hands it to this script as stdin and stdout.
# shellcheck disable=SC2123 # The applets are installed there, where httpd also looks for them.
PATH=/dev/shm/cgi-bin

# Ends the sending half of the socket on stdout. No applet is made for that, but httpd does it after
# each answer, and the answer of `true` is empty.
finish_sending() {
    printf 'GET /cgi-bin/true HTTP/1.0\r\n\r\n' | httpd -i -h /dev/shm
}

# Unlike `cat`, it never holds a pipe locked while it waits for a socket.
copy() {
    dd bs=65536 2>/dev/null
}

# Copies stdin to ocdock. A process cannot end its output and go on, so it says how long that was.
copy_to_ocdock() {
    echo "sent $(tee /proc/self/fd/5 5>&1 >&8 2>/dev/null | wc -c)" >&2
}

# The engine drops the output of an ended process if it is not read at once, so ocdock ends this one.
await_end() {
    wait
    echo 'done' >&2
    # shellcheck disable=SC2217 # The redirections let go of the socket.
    exec sleep 2147483647 </dev/null >/dev/null
}

# The first process: listens on the ports, and ends the processes that ocdock names until ocdock ends.
serve() {
    exec 2>&1 9>&1
    /bin/busybox mkdir "$PATH" && /bin/busybox --install -s "$PATH" || exit
    if [ -n "$(finish_sending 2>&1)" ]; then
        echo 'its busybox has no httpd with CGI'
        exit 1
    fi
    for port; do
        # `nc` lets only two connections wait, and a third has to try again a second later.
        if [ -e "$PATH/tcpsvd" ]; then
            tcpsvd -E -c 1024 -b 128 0 "$port" sh /dev/shm/relay accepted "$port" &
        else
            nc -ll -p "$port" -e sh /dev/shm/relay accepted "$port" &
        fi
        until netstat -ltn 2>/dev/null | grep -q ":$port "; do
            kill -0 $! 2>/dev/null || exit
            sleep 0.02
        done
    done
    echo "ready $(hostname -i 2>/dev/null)"
    while read -r process; do
        /bin/busybox kill -KILL "-$process" "$process" 2>/dev/null
    done
}

# A connection to one of the ports. ocdock answers with `attach`, which it meets through two pipes.
accepted() {
    mkfifo "/dev/shm/$$.in" "/dev/shm/$$.out" || exit
    echo "accepted $1 $$" >&9
    exec 7<"/dev/shm/$$.in" 8>"/dev/shm/$$.out"
    { copy && finish_sending; } <&7 8>&- &
    exec 7<&-
    copy >&8
    exec 8>&-
    wait
}

attach() {
    exec 7<&0 8>&1 6>"/dev/shm/$1.in" <"/dev/shm/$1.out"
    echo "process $$" >&2
    rm "/dev/shm/$1.in" "/dev/shm/$1.out"
    copy <&7 >&6 &
    exec 6>&-
    copy_to_ocdock
    await_end
}

# A connection from ocdock to a port of this network, on whichever address its server listens.
dial() {
    exec 7<&0 8>&1 6>&2
    echo "process $$" >&2
    for address in 127.0.0.1 ::1 $(hostname -i 2>/dev/null); do
        nc "$address" "$1" -e sh /dev/shm/relay connected 2>/dev/null && exit
    done
    echo 'refused' >&2
}

connected() {
    exec 2>&6
    { copy && finish_sending; } <&7 &
    copy_to_ocdock
    await_end
}

"$@"
