use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SECRET: &str = "sk-made-up/0123+4567 \"é\"&89abcdefghijklmnopqrstuvwxyz???>>>";

fn masker(secrets: &[&str]) -> Masker {
    Masker::new(secrets.iter().map(|secret| SecretString::from(*secret)))
}

fn masked<'a>(masker: &Masker, writes: impl IntoIterator<Item = &'a [u8]>) -> String {
    let (mut stream, mut out) = (masker.stream(), Vec::new());
    for write in writes {
        stream.push(write, &mut out);
    }
    stream.finish(&mut out);
    String::from_utf8(out).unwrap()
}

/// The masked text, which must be the same wherever a write ends.
fn masked_at_every_split(masker: &Masker, text: &str) -> String {
    let (whole, bytes) = (masker.mask_str(text), text.as_bytes());
    for at in 0..=bytes.len() {
        assert_eq!(masked(masker, [&bytes[..at], &bytes[at..]]), whole, "split at {at}");
    }
    assert_eq!(masked(masker, bytes.chunks(1)), whole, "a byte at a time");
    whole
}

fn shown_at_once(masker: &Masker, text: &str) -> String {
    let mut out = Vec::new();
    masker.stream().push(text.as_bytes(), &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn json_and_url_spellings_are_masked() {
    let masker = masker(&["a/b+c d\"é&"]);
    for spelling in [
        r#"a/b+c d\"é&"#,
        r#"a\/b+c d\"é&"#,
        r#"a/b+c d\"\u00e9&"#,
        r#"a/b+c d\"é\u0026"#,
        "a%2Fb%2Bc%20d%22%C3%A9%26",
        "a%2fb%2bc+d%22%c3%a9%26",
        "a/b%2Bc%20d%22%C3%A9%26",
    ] {
        assert_eq!(masked_at_every_split(&masker, &format!("<{spelling}>")), "<***>", "{spelling}");
    }
}

#[test]
fn base64_is_masked_at_every_alignment_and_wherever_it_wraps() {
    let masker = masker(&[SECRET]);
    for (alphabet, line_break) in [(STANDARD, "\n"), (URL_SAFE, "\r\n")] {
        for shift in 0..60 {
            let encoded = alphabet.encode(format!("{}{SECRET}\n", ":".repeat(shift)));
            let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
            let shown = masked_at_every_split(&masker, &lines.join(line_break)).replace(line_break, "");
            let (before, after) = shown.split_once("***").expect("a mask");
            assert!(before.len() <= (shift * 8).div_ceil(6) + HARMLESS_START, "{shift}: {shown}");
            assert!(after.len() <= 5, "{shift}: {shown}");
        }
    }
}

#[test]
fn overlapping_secrets_leave_no_tail() {
    let masker = masker(&["abcdefgh", "abcdefgh-longer", "efgh-long-other"]);
    let text = "abcdefgh-longer abcdefgh-long-other abcdefgh-long abcdefghabcdefgh";
    assert_eq!(masked_at_every_split(&masker, text), "*** *** ***-long ******");
}

#[test]
fn colour_codes_and_a_terminals_line_ends_hide_no_secret() {
    let masker = masker(&["made-up-token", "first line\nsecond line"]);
    assert_eq!(masked_at_every_split(&masker, "made-\x1b[01;31m\x1b[Kup\x1b[m-token."), "***.");
    assert_eq!(masked_at_every_split(&masker, "first line\r\nsecond line\r\n"), "***\r\n");
}

#[test]
fn only_the_start_of_a_secret_is_held_back() {
    let masker = masker(&["made-up-token"]);
    assert_eq!(shown_at_once(&masker, "$ "), "$ ");
    assert_eq!(shown_at_once(&masker, "it is made-up"), "it is ");
    assert_eq!(shown_at_once(&masker, "it is made-up\n"), "it is made-up\n");
    for last in ' '..='~' {
        let line = format!("ready {last}\r\n");
        assert_eq!(shown_at_once(&masker, &line), line);
    }
}

#[test]
fn released_keystrokes_give_away_no_more_than_a_harmless_start() {
    let (mut stream, mut out) = (masker(&["made-up-token"]).stream(), Vec::new());
    for key in b"made-up-token" {
        stream.push(&[*key], &mut out);
        stream.release_keystrokes(&mut out);
    }
    assert_eq!(out, b"mad***");
}

#[test]
fn placeholders_are_no_secrets() {
    assert_eq!(masker(&["", "1", "true", "      "]).mask_str("1 is true      "), "1 is true      ");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_secret_is_masked_wherever_it_is_split(
        secret in "[a-zA-Z0-9/+=\"\\\\é_-]{6,40}",
        before in "[ .:\n]{0,9}",
        after in "[ .:\n]{0,9}",
    ) {
        let shown = masked_at_every_split(&masker(&[&secret]), &format!("{before}{secret}{after}"));
        prop_assert_eq!(shown, format!("{before}***{after}"));
    }

    /// Few letters, so that secrets overlap each other and themselves.
    #[test]
    fn exactly_the_bytes_of_secrets_go(
        secrets in prop::collection::vec("[.:]{6,9}", 1..4),
        text in "[.:]{0,60}",
    ) {
        let mut hidden = vec![false; text.len()];
        for secret in &secrets {
            for at in (0..text.len()).filter(|at| text[*at..].starts_with(secret)) {
                hidden[at..at + secret.len()].fill(true);
            }
        }
        let kept: String = text.chars().zip(hidden).filter(|(_, hidden)| !hidden).map(|(c, _)| c).collect();
        let masker = Masker::new(secrets.into_iter().map(SecretString::from));
        prop_assert_eq!(masked_at_every_split(&masker, &text).replace('*', ""), kept);
    }
}
