//! `shell -p`: what is asked for, and its sockets on the host's loopback.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::time::Duration;

use futures::future::select_all;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::error::UsageError;
use crate::event::Sender;

/// How a job's own container is named among its services.
pub const JOB: &str = "job";

/// `[HOST_PORT:][SERVICE:]PORT`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortSpec {
    /// 0 for any that is free.
    pub host_port: u16,
    /// A service, or [`JOB`].
    pub container: String,
    pub port: u16,
}

impl FromStr for PortSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let (host_port, container, port) = match text.split(':').collect::<Vec<_>>()[..] {
            [port] => (port, JOB, port),
            [host_port, port] if is_number(host_port) => (host_port, JOB, port),
            [service, port] => (port, service, port),
            [host_port, service, port] => (host_port, service, port),
            _ => ("", "", ""),
        };
        match (host_port.parse(), port.parse()) {
            (Ok(host_port), Ok(port @ 1..)) if !container.is_empty() => {
                Ok(Self { host_port, container: container.to_owned(), port })
            }
            _ => Err(
                "write [HOST_PORT:][SERVICE:]PORT with ports up to 65535, such as 3000 or 15432:db:5432; \
                      the host's address is always its loopback"
                    .to_owned(),
            ),
        }
    }
}

/// A port that is open on the host. Connections wait there until the container is up.
pub struct Forward {
    /// With the host's port as it was bound.
    pub spec: PortSpec,
    listeners: Vec<TcpListener>,
}

impl Forward {
    /// Takes both loopback addresses, or `localhost` could lead to another program.
    pub async fn bind(spec: PortSpec) -> Result<Self, UsageError> {
        let refusal = |error: std::io::Error| {
            let PortSpec { host_port, container, port } = &spec;
            UsageError::new(format!("cannot listen on port {host_port} of the host's loopback: {error}"))
                .hint(format!(
                    "name another port of the host; `-p 0:{container}:{port}` takes any that is free"
                ))
        };
        loop {
            let first = TcpListener::bind((Ipv4Addr::LOCALHOST, spec.host_port)).await.map_err(refusal)?;
            let host_port = first.local_addr().map_err(refusal)?.port();
            let second = match TcpListener::bind((Ipv6Addr::LOCALHOST, host_port)).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse && spec.host_port == 0 => continue,
                Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(refusal(error)),
                // A host may have no IPv6.
                second => second.ok(),
            };
            let listeners = [first].into_iter().chain(second).collect();
            return Ok(Self { spec: PortSpec { host_port, ..spec.clone() }, listeners });
        }
    }

    /// Hands each connection to `dial`, which says whether anything listened on the container's port.
    pub(super) async fn serve<F>(self, events: Sender, dial: impl Fn(TcpStream, u16) -> F)
    where
        F: Future<Output = anyhow::Result<bool>> + Send + 'static,
    {
        let (mut connections, spec) = (JoinSet::new(), &self.spec);
        loop {
            let (accepted, ..) = select_all(self.listeners.iter().map(|it| Box::pin(it.accept()))).await;
            while connections.try_join_next().is_some() {}
            let Ok((stream, _)) = accepted else {
                // Out of files, most likely, until a connection ends.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (events, name, port) = (events.clone(), spec.container.clone(), spec.port);
            let dialling = dial(stream, port);
            connections.spawn(async move {
                match dialling.await {
                    Ok(true) => {}
                    Ok(false) => {
                        events.notice(format!("a connection came while nothing listened on {name}:{port}"))
                    }
                    Err(error) => events.notice(format!("cannot reach {name}:{port}: {error:#}")),
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_but_the_port_may_be_left_out() {
        for (text, host_port, container, port) in [
            ("80", 80, "job", 80),
            ("8080:80", 8080, "job", 80),
            ("db:5432", 5432, "db", 5432),
            ("0:db:5432", 0, "db", 5432),
            ("1:2:3", 1, "2", 3),
        ] {
            assert_eq!(text.parse(), Ok(PortSpec { host_port, container: container.to_owned(), port }));
        }
        for text in
            ["", "0", "db", "db:", ":80", "1::2", "65536", "70000:80", "0.0.0.0:80:80", "1:a:2:3", "53/udp"]
        {
            assert!(text.parse::<PortSpec>().is_err(), "{text}");
        }
    }
}
