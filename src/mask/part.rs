//! Masks an excerpt, which may hold only a part of a secret.

use std::ops::Range;

use super::{MASK, Masker};

impl Masker {
    /// `text[part]`, without whatever belongs to a secret in `text` or to one that `text` breaks off in.
    pub fn mask_part(&self, text: &str, part: Range<usize>) -> String {
        let text = text.as_bytes();
        let sightings = self.0.iter().flat_map(|finder| finder.sightings(text));
        let mut secrets: Vec<_> = sightings
            .map(|sighting| (sighting.from.max(part.start), sighting.end.unwrap_or(text.len()).min(part.end)))
            .filter(|(from, end)| from < end)
            .collect();
        secrets.sort_unstable();
        let (mut out, mut done) = (Vec::new(), part.start);
        for (from, end) in secrets {
            if from >= done {
                out.extend_from_slice(&text[done..from]);
                out.extend_from_slice(MASK);
            }
            done = done.max(end);
        }
        out.extend_from_slice(&text[done..part.end]);
        String::from_utf8_lossy(&out).into_owned()
    }
}
