//! The ways in which a program may print a secret.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

const ESCAPE: u8 = 0x1b;
/// The most bytes of line breaks and colour codes in a row that still count as inside a secret.
const LONGEST_GAP: usize = 64;
/// A start this short says nothing about a secret, so a line that ends in it need not wait for the next.
pub const HARMLESS_START: usize = 3;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Spelling {
    pub bytes: Vec<u8>,
    /// Line breaks may interrupt it.
    wraps: bool,
}

/// A spelling, or as much of it as the text has room for.
pub struct Sighting {
    pub start: usize,
    /// Where masking begins: after a harmless start that a gap cuts off, else at `start`.
    pub from: usize,
    /// `None` if the text ends first.
    pub end: Option<usize>,
}

impl Spelling {
    pub fn all_of(secret: &str) -> BTreeSet<Self> {
        let on_one_line = secret.replace(['\r', '\n'], "");
        let plain = Self { wraps: on_one_line.len() < secret.len(), bytes: on_one_line.into() };
        let escaped = in_json(secret).into_iter().chain(in_urls(secret));
        (escaped.map(|text| Self { bytes: text.into(), wraps: false }))
            .chain(in_base64(secret).map(|text| Self { bytes: text.into(), wraps: true }))
            .chain([plain])
            .collect()
    }

    /// The bytes that can open a gap.
    pub fn gap_openers(&self) -> &'static [u8] {
        if self.wraps { &[ESCAPE, b'\r', b'\n'] } else { &[ESCAPE] }
    }

    pub fn sight(&self, text: &[u8], start: usize) -> Option<Sighting> {
        let (mut at, mut from) = (start, start);
        for (matched, expected) in self.bytes.iter().enumerate() {
            if text.get(at) != Some(expected) {
                let gap = if matched == 0 { 0 } else { self.gap(&text[at..]) };
                at += gap;
                if gap > 0 && from == start && matched <= HARMLESS_START {
                    from = at;
                }
                match text.get(at) {
                    _ if gap > LONGEST_GAP => return None,
                    None => return Some(Sighting { start, from, end: None }),
                    Some(byte) if byte != expected => return None,
                    Some(_) => {}
                }
            }
            at += 1;
        }
        Some(Sighting { start, from, end: Some(at) })
    }

    /// The length of the line breaks and terminal control sequences that `text` begins with.
    fn gap(&self, text: &[u8]) -> usize {
        let text = &text[..text.len().min(LONGEST_GAP + 1)];
        let mut at = 0;
        loop {
            at += match &text[at..] {
                [b'\r' | b'\n', ..] if self.wraps => 1,
                [ESCAPE] => 1,
                [ESCAPE, b'[', rest @ ..] => {
                    2 + rest.iter().position(|byte| *byte >= b'@').map_or(rest.len(), |last| last + 1)
                }
                _ => return at,
            };
        }
    }
}

/// Encoders differ in whether they escape `/`, HTML's characters, and what is not ASCII.
fn in_json(secret: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(secret).to_string();
    let minimal = &quoted[1..quoted.len() - 1];
    let escaping = |needs_it: fn(char) -> bool| -> String {
        let escape = |c: char| -> String {
            c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
        };
        minimal.chars().map(|c| if needs_it(c) { escape(c) } else { c.into() }).collect()
    };
    [
        minimal.into(),
        minimal.replace('/', "\\/"),
        escaping(|c| !c.is_ascii()),
        escaping(|c| "<>&".contains(c)),
    ]
}

/// Encoders differ in what they leave alone, in how they write a space, and in the case of their digits.
fn in_urls(secret: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    for kept in ["-_.~", "-_.~/", "-_.~!*'()", "-_.*", "-_.~!*'();/?:@&=+$,#"] {
        for (space, upper) in [("%20", true), ("+", true), ("%20", false), ("+", false)] {
            let spell = |byte: u8| match byte {
                b' ' => space.to_owned(),
                _ if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) => {
                    char::from(byte).into()
                }
                _ if upper => format!("%{byte:02X}"),
                _ => format!("%{byte:02x}"),
            };
            spellings.push(secret.bytes().map(spell).collect());
        }
    }
    spellings
}

/// At each alignment, the characters that depend on the secret alone and not on its neighbours.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |shift: usize| {
        let shifted = [&[0, 0][..shift], secret.as_bytes()].concat();
        let own = (shift * 8).div_ceil(6)..shifted.len() * 8 / 6;
        [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|alphabet| alphabet.encode(&shifted)[own.clone()].to_owned())
    })
}
