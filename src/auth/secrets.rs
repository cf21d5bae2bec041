//! Tells the secrets in a login from the words that must stay readable.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// A variable may hold a list of keys, which a program then prints one by one.
pub fn in_variable(value: &str) -> Vec<String> {
    let parts = value.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
    let mut found: Vec<_> = parts.filter(|part| *part != value).chain([value]).map(str::to_owned).collect();
    found.extend(in_json_or_lines(value));
    found
}

/// In a credentials file, a single line is a secret whatever it looks like.
pub fn in_credentials(content: &[u8]) -> Vec<String> {
    let text = text_of(content);
    let mut found = in_json_or_lines(&text);
    if text.trim().lines().count() == 1 && parse_structure(&text).is_none() {
        found.push(text.trim().trim_matches('"').to_owned());
    }
    // A database holds JSON among other bytes, where no `token` or `withhold` can point.
    static OAUTH: LazyLock<Regex> = LazyLock::new(|| regex(r#""(?:access|refresh)": ?"([^"\\]+)""#));
    if content.contains(&0) {
        found.extend(OAUTH.captures_iter(&text).map(|token| token[1].to_owned()));
    }
    found
}

pub fn in_settings(content: &[u8]) -> Vec<String> {
    in_json_or_lines(&text_of(content))
}

fn text_of(content: &[u8]) -> String {
    String::from_utf8_lossy(content).trim_start_matches('\u{feff}').to_owned()
}

fn parse_structure(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

fn in_json_or_lines(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    match parse_structure(text) {
        Some(document) => in_json(&document, false, &mut found),
        None => in_lines(text, &mut found),
    }
    found
}

fn in_json(value: &Value, is_secret: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if is_secret => keep(text, found),
        Value::Array(items) => items.iter().for_each(|item| in_json(item, is_secret, found)),
        Value::Object(map) => {
            map.iter().for_each(|(key, item)| in_json(item, names_secret(key).unwrap_or(is_secret), found));
        }
        _ => {}
    }
}

/// Covers TOML, YAML, JSON5, INI, dotenv, netrc and private keys without parsing any of them.
fn in_lines(text: &str, found: &mut Vec<String>) {
    static KEY: LazyLock<Regex> = LazyLock::new(|| regex(r#"([\w.-]+)["']?[ \t]*[:=]|\b(password)[ \t]"#));
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^[ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|((?:Bearer )?[^\s,;{\[]+))"#));
    static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)PRIVATE KEY-----(.*?)-----END"));
    let filled = |groups: &regex::Captures<'_>| groups.iter().skip(1).flatten().map(|m| m.range()).next();
    for key in KEY.captures_iter(text) {
        let rest = &text[key.get_match().end()..];
        if filled(&key).and_then(|name| names_secret(&text[name])) == Some(true)
            && let Some(value) = VALUE.captures(rest).as_ref().and_then(filled)
        {
            keep(&rest[value], found);
        }
    }
    for body in PRIVATE_KEY.captures_iter(text) {
        found.extend(body[1].split_whitespace().map(str::to_owned));
    }
}

fn keep(value: &str, found: &mut Vec<String>) {
    let is_reference = value.starts_with("${") && value.ends_with('}');
    if !is_reference {
        found.push(value.strip_prefix("Bearer ").unwrap_or(value).to_owned());
    }
}

/// Whether a key's value is a secret; `None` leaves that to the key around it.
fn names_secret(key: &str) -> Option<bool> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| regex("[A-Z]?[a-z]+|[A-Z]+"));
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            "^((api|access|private|secret)?keys?|.*(token|secret|password)s?|passwd|passphrase|authorization)$",
        )
    });
    /// Last words that describe a secret, as in `token_type`.
    const ABOUT: &str = "at email endpoint env expires expiry field file helper id kind label method mode model name \
                         path provider ref scope scopes source store type uri url var version";
    /// Words that make a key no credential, as in `env_key`.
    const HARMLESS: [&str; 6] = ["env", "public", "session", "cache", "main", "sort"];

    // A path or an address used as a key names nothing.
    if key.contains(['/', ':']) {
        return None;
    }
    let words: Vec<_> = WORD.find_iter(key).map(|word| word.as_str().to_ascii_lowercase()).collect();
    match words.as_slice() {
        [.., last] if ABOUT.split(' ').any(|word| word == last) => Some(false),
        [kind, last] if last == "key" && HARMLESS.contains(&kind.as_str()) && !key.starts_with("SESSION") => {
            Some(false)
        }
        _ => words.iter().any(|word| SECRET.is_match(word)).then_some(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_gives_its_secrets_and_nothing_else() {
        let json = br#"{"model": "large-2", "token_type": "Bearer", "maxTokens": 4096, "monkey": "gibbon",
            "tokens": {"access": "one", "account_id": "account"}, "apiKeys": ["two"], "apiKey": "${FROM_ENV}",
            "projects": {"/src/key-ring": {"last": "words"}}, "headers": {"Authorization": "Bearer three"}}"#;
        assert_eq!(in_credentials(json), ["one", "two", "three"]);
    }

    #[test]
    fn other_formats_do_too() {
        let text = "\u{feff}model = \"large-2\"\r\nenv_key = \"SOME_KEY\"\r\napi_key = \"one\" # mine\r\n\r\n\
                    { auth: { mode: 'token', token: 'two' } }\nexport A_SECRET=three\n\
                    machine example.com login me password four\n//example.com/:_authToken=five\n\
                    -----BEGIN PRIVATE KEY-----\nsix\nseven\n-----END PRIVATE KEY-----\n";
        assert_eq!(in_settings(text.as_bytes()), ["one", "two", "three", "four", "five", "six", "seven"]);
    }

    #[test]
    fn one_line_is_one_secret_unless_it_is_a_setting() {
        assert_eq!(in_credentials(b"\xef\xbb\xbfjust-this\r\n\r\n"), ["just-this"]);
        assert!(in_settings(b"just-this\n").is_empty());
    }

    #[test]
    fn each_key_of_a_list_is_a_secret() {
        assert_eq!(in_variable("one,two;three"), ["one", "two", "three", "one,two;three"]);
    }
}
