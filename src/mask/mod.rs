//! Replaces secrets in output, however they are spelled and wherever a write cuts them.

mod part;
mod secrets;
mod spelling;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use secrecy::{ExposeSecret, SecretString};

pub use self::secrets::Secrets;
use self::spelling::{HARMLESS_START, Sighting, Spelling};

const MASK: &[u8] = b"***";
/// A shorter value is a placeholder, and masking it would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;
/// How much of a spelling the automaton looks for. Whole tokens would make it large and slow.
const ANCHOR: usize = 8;

#[derive(Clone, Default)]
pub struct Masker(Option<Arc<Finder>>);

impl Masker {
    pub fn new(secrets: impl IntoIterator<Item = SecretString>) -> Self {
        let mut spellings = BTreeSet::new();
        for secret in secrets {
            let secret = secret.expose_secret().trim();
            if secret.len() >= SHORTEST_SECRET {
                spellings.append(&mut Spelling::all_of(secret));
            }
        }
        Self((!spellings.is_empty()).then(|| Arc::new(Finder::new(spellings.into_iter().collect()))))
    }

    pub fn mask_str(&self, text: &str) -> String {
        let (mut stream, mut out) = (self.stream(), Vec::with_capacity(text.len()));
        stream.push(text.as_bytes(), &mut out);
        stream.finish(&mut out);
        String::from_utf8_lossy(&out).into_owned()
    }

    pub fn stream(&self) -> MaskStream {
        MaskStream { finder: self.0.clone(), ..MaskStream::default() }
    }
}

/// Masks one stream of bytes. It holds back only what may be the start of a secret.
#[derive(Default)]
pub struct MaskStream {
    finder: Option<Arc<Finder>>,
    /// The input since the earliest place where a secret may have begun.
    window: Vec<u8>,
    /// How much of the window has been written out or masked.
    done: usize,
    /// The last thing written was a mask, which an overlapping secret only extends.
    in_mask: bool,
}

impl MaskStream {
    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.finder.is_none() {
            return out.extend_from_slice(bytes);
        }
        self.window.extend_from_slice(bytes);
        self.drain(true, out);
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.drain(false, out);
    }

    /// Lets a few held bytes go, so that a typed letter is echoed. The rest of a secret is still masked.
    pub fn release_keystrokes(&mut self, out: &mut Vec<u8>) {
        if self.window.len() <= HARMLESS_START {
            self.write_up_to(self.window.len(), out);
        }
    }

    fn drain(&mut self, more_follows: bool, out: &mut Vec<u8>) {
        let Some(finder) = &self.finder else { return };
        let mut sightings = finder.sightings(&self.window);
        sightings.retain(|sighting| more_follows || sighting.end.is_some());
        sightings.sort_unstable_by_key(|sighting| (sighting.from, sighting.end));
        // What follows the first unfinished sighting waits with it.
        let (whole, waiting) = sightings.split_at(sightings.iter().take_while(|s| s.end.is_some()).count());
        for (from, end) in whole.iter().filter_map(|sighting| Some((sighting.from, sighting.end?))) {
            if end > self.done {
                if from >= self.done || !self.in_mask {
                    self.write_up_to(from, out);
                    out.extend_from_slice(MASK);
                }
                (self.done, self.in_mask) = (end, true);
            }
        }
        self.write_up_to(waiting.first().map_or(self.window.len(), |sighting| sighting.from), out);
        let needed = waiting.iter().map(|sighting| sighting.start).min().unwrap_or(self.window.len());
        self.window.drain(..needed);
        self.done -= needed;
    }

    fn write_up_to(&mut self, end: usize, out: &mut Vec<u8>) {
        if end > self.done {
            out.extend_from_slice(&self.window[self.done..end]);
            (self.done, self.in_mask) = (end, false);
        }
    }
}

struct Finder {
    spellings: Vec<Spelling>,
    /// Finds where a spelling may begin: its first bytes, or fewer of them and then a gap.
    anchors: AhoCorasick,
    /// For each anchor, the indices of its spellings.
    anchored: Vec<Vec<usize>>,
}

impl Finder {
    fn new(spellings: Vec<Spelling>) -> Self {
        let mut anchored = BTreeMap::<Vec<u8>, Vec<usize>>::new();
        for (index, spelling) in spellings.iter().enumerate() {
            let start = &spelling.bytes[..spelling.bytes.len().min(ANCHOR)];
            anchored.entry(start.to_vec()).or_default().push(index);
            for length in 1..start.len() {
                for opener in spelling.gap_openers() {
                    anchored.entry([&start[..length], &[*opener]].concat()).or_default().push(index);
                }
            }
        }
        // A DFA is the fastest kind, but takes half a kilobyte for each anchor.
        let kind = (anchored.len() <= 20_000).then_some(AhoCorasickKind::DFA);
        let anchors = (AhoCorasick::builder().kind(kind).build(anchored.keys()))
            .expect("short patterns stay within the automaton's limits");
        Self { spellings, anchors, anchored: anchored.into_values().collect() }
    }

    fn sightings(&self, text: &[u8]) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        for anchor in self.anchors.find_overlapping_iter(text) {
            let spellings = self.anchored[anchor.pattern()].iter().map(|index| &self.spellings[*index]);
            sightings.extend(spellings.filter_map(|spelling| spelling.sight(text, anchor.start())));
        }
        // The end of the text has no room for a whole anchor.
        for start in text.len().saturating_sub(ANCHOR - 1)..text.len() {
            let first = self.spellings.partition_point(|spelling| spelling.bytes[0] < text[start]);
            let spellings = self.spellings[first..].iter().take_while(|s| s.bytes[0] == text[start]);
            sightings.extend(spellings.filter_map(|spelling| spelling.sight(text, start)));
        }
        sightings
    }
}
