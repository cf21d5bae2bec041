//! Tells a user who hands a job a `localhost` URL that in a container it means the container.

use std::sync::LazyLock;

use regex::Regex;

/// What jobs call the host under `--host-port`.
pub const HOST_NAME: &str = "host.docker.internal";

/// A URL, or a value that is nothing but an address and a port.
static LOOPBACK: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(?:localhost|127(?:\.[0-9]{1,3}){3}|\[::1\])";
    let url = format!(r"([a-z][a-z0-9+.-]*)://(?:[^/@\s]*@)?{host}(?::([0-9]{{1,5}}))?(?:$|[/?#\s,;'\x22])");
    Regex::new(&format!(r"(?i){url}|^{host}:([0-9]{{1,5}})$")).expect("a valid pattern")
});

/// What to say if `value` names the loopback. It repeats nothing of the value but the port, as a URL can
/// hold a password.
pub fn advice(what: &str, value: &str, host_ports: &[u16]) -> Option<String> {
    // Most runs then never compile the pattern.
    if !["localhost", "127.", "[::1]"].iter().any(|name| value.to_ascii_lowercase().contains(name)) {
        return None;
    }
    let found = LOOPBACK.captures(value)?;
    let port = match (found.get(2).or(found.get(3)), found.get(1).map(|scheme| scheme.as_str())) {
        (Some(port), _) => port.as_str(),
        (None, Some("http" | "ws")) => "80",
        (None, Some("https" | "wss")) => "443",
        (None, _) => "PORT",
    };
    let flag = match host_ports.iter().any(|open| open.to_string() == port) {
        true => String::new(),
        false => format!(" and add --host-port {port}"),
    };
    Some(format!(
        "{what} names localhost, which in a job is its own container; to reach the host, write {HOST_NAME}:{port}{flag}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_address_gets_advice() {
        for (value, port) in [
            ("http://localhost:11434", "11434"),
            ("--url=HTTP://LOCALHOST:1/v1", "1"),
            ("postgres://app:hunter2@127.0.0.1:5432/db", "5432"),
            (r#"{"url":"ws://[::1]:9"}"#, "9"),
            ("https://localhost/", "443"),
            ("redis://localhost", "PORT"),
            ("127.0.0.1:11434", "11434"),
        ] {
            let said = advice("X", value, &[]).unwrap();
            assert!(
                said.ends_with(&format!(":{port} and add --host-port {port}")) && !said.contains("hunter2")
            );
        }
        assert!(advice("X", "http://localhost:80", &[80]).unwrap().ends_with("host.docker.internal:80"));
        for value in
            ["localhost,127.0.0.1", "http://localhost.example.com", "http://example.com/localhost:80"]
        {
            assert_eq!(advice("X", value, &[]), None, "{value}");
        }
    }
}
