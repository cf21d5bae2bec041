//! Hashes: cache keys of our own, and the SHA-256 that others expect.

use std::io::{self, Write};

use ring::digest::{self, SHA256};

/// A hash of a sequence of fields. Each has its length in front, so `ab`,`c` is not `a`,`bc`.
#[derive(Clone)]
pub struct Digest(blake3::Hasher);

impl Digest {
    /// `kind` names what is hashed and its version; changing it retires every earlier key.
    pub fn new(kind: &str) -> Self {
        let mut digest = Self(blake3::Hasher::new());
        digest.add(kind);
        digest
    }

    /// A file name that stands for `path`.
    pub fn of_path(kind: &str, path: &std::path::Path) -> String {
        Self::new(kind).add(path.as_os_str().as_encoded_bytes()).finish()
    }

    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.update(&(field.len() as u64).to_le_bytes()).update(field);
        self
    }

    /// 128 bits in hex: fit for a tag or a file name.
    pub fn finish(&self) -> String {
        self.0.finalize().to_hex()[..32].to_owned()
    }
}

/// In hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&SHA256, bytes))
}

/// Hashes what passes through it.
pub struct Sha256Writer<W> {
    out: W,
    hash: digest::Context,
}

impl<W> Sha256Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, hash: digest::Context::new(&SHA256) }
    }

    /// The hash is in hex.
    pub fn finish(self) -> (W, String) {
        (self.out, hex(self.hash.finish()))
    }
}

impl<W: Write> Write for Sha256Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.hash.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn hex(digest: digest::Digest) -> String {
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `bytes` random bytes (32 at most) in hex.
pub fn random_hex(bytes: usize) -> String {
    let mut buffer = [0; 32];
    getrandom::fill(&mut buffer).expect("the system has a source of randomness");
    blake3::Hash::from_bytes(buffer).to_hex()[..bytes * 2].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_do_not_run_together() {
        let key = |a, b| Digest::new("test").add(a).add(b).finish();
        assert_ne!(key("ab", "c"), key("a", "bc"));
        assert_eq!(key("ab", "c"), key("ab", "c"));
    }
}
