# shellcheck shell=sh disable=SC2154
# Runs inside a service, and repeats the check named by its arguments until that passes.

# $1 is the port in hex. A listener on loopback is no use to another container.
tcp() {
    for table in /proc/net/tcp /proc/net/tcp6; do
        [ -r "$table" ] || continue
        while read -r _ address _ state _; do
            case $address:$state in
            *00007F:* | 00000000000000000000000001000000:*) ;;
            *:"$1":0A) return 0 ;;
            esac
        done <"$table"
    done
    return 1
}

# Headers can hold a token, so wget, which takes them only as arguments, comes last.
http() {
    if command -v curl >/dev/null; then
        printf '%s' "$ocdock_headers" | curl -fsS --noproxy '*' -m 10 -o /dev/null -H @- --url "$1"
    elif command -v node >/dev/null; then
        printf '%s' "$ocdock_headers" | node -e '
            const lines = require("fs").readFileSync(0, "utf8").split("\n").filter(Boolean);
            const headers = lines.map((line) => line.split(/: (.*)/, 2));
            fetch(process.argv[1], { headers, signal: AbortSignal.timeout(10000) }).then(
                ({ status }) => { console.log("HTTP " + status); process.exit(status < 400 ? 0 : 1); },
                (error) => { console.log(String(error.cause ?? error)); process.exit(1); });' -- "$1"
    elif command -v wget >/dev/null; then
        with_wget wget -- "$1"
    else
        exit 127
    fi
}

# $2 is a folder with busybox's wget. A static one may be unable to look up a name.
lent_http() {
    case $1 in
    *://localhost | *://localhost[:/]*)
        host=${1#*://}
        with_wget "$2/wget" --header "Host: ${host%%/*}" -- "${1%%://*}://127.0.0.1${host#localhost}"
        ;;
    *) with_wget "$2/wget" -- "$1" ;;
    esac
}

with_wget() {
    printf '%s' "$ocdock_headers" | {
        # Busybox's would not heed no_proxy.
        unset http_proxy https_proxy
        program=$1
        shift
        while IFS= read -r header; do set -- --header "$header" "$@"; done
        "$program" -q -O /dev/null "$@"
    }
}

script() (
    ocdock_exec "$@"
)

until "$@"; do
    sleep 0.3 2>/dev/null || sleep 1
done
