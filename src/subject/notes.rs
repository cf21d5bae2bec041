//! Notes on where a job's files differ from a real checkout's.

const MOST_NAMED: usize = 3;

/// `what`, followed by the first few of `paths`. `None` if there are none.
pub fn naming(what: &str, paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<String> {
    let mut paths = paths.into_iter();
    let named: Vec<_> = paths
        .by_ref()
        .take(MOST_NAMED)
        .map(|path| format!("{:?}", String::from_utf8_lossy(path.as_ref())))
        .collect();
    let more = match paths.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!named.is_empty()).then(|| format!("{what}: {}{more}", named.join(", ")))
}
