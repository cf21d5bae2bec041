//! Judges one credentials file, and makes the copy that a container may have.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::{Denial, GrantedFile, Refresh, WriteBack, expiry, pointer, secrets};
use crate::pack::login::{JsonPointer, LoginFile};

/// Not empty, because some readers take a login without a refresh token for none.
pub const DUMMY: &str = "withheld-by-ocdock";
const NO_TOKEN: &str = "holds no token";
/// Tools refresh a token some minutes before it expires.
const EARLY_REFRESH: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub refresh: Refresh,
    pub runs_for: Duration,
    /// Of a store's entries, only those for these providers are handed over.
    pub providers: Option<&'a BTreeSet<&'a str>>,
}

/// A credentials file as the host has it.
pub struct Source<'a> {
    pub path: &'a str,
    /// What messages call it.
    pub shown: String,
    /// The file to write back to: `None` for a keychain item or a database.
    pub on_host: Option<&'a Path>,
    pub executable: bool,
    pub content: Vec<u8>,
}

pub struct Credential {
    pub file: GrantedFile,
    /// Those for which a store has a working entry.
    pub providers: Vec<String>,
    pub expires: Option<SystemTime>,
    pub notes: Vec<String>,
}

impl Credential {
    /// A file that is handed over as it is.
    pub fn opaque(source: Source<'_>) -> Self {
        let secrets = secrets::in_credentials(&source.content);
        let file = GrantedFile {
            executable: source.executable,
            ..GrantedFile::new(source.path, source.content, secrets)
        };
        Self { file, providers: Vec::new(), expires: None, notes: Vec::new() }
    }
}

pub fn examine(rules: &LoginFile, source: Source<'_>, terms: Terms<'_>) -> Result<Credential, Denial> {
    if without_bom(&source.content).trim_ascii().is_empty() {
        return Err(Denial::Error(format!("{} is empty", source.shown)));
    }
    let reads_json = !(rules.token.is_empty() && rules.withhold.is_empty())
        || (rules.expires.is_some() || rules.provider.is_some());
    if !reads_json {
        return Ok(Credential::opaque(source));
    }

    let mut document =
        parse(&source.content).map_err(|cause| Denial::Error(format!("{} {cause}", source.shown)))?;
    let original = document.clone();
    let entries = entries(rules, &mut document, terms.providers);
    let (withholds, note) = withholds(rules, &document, &source, terms);
    let verdicts = entries.into_iter().map(|(place, provider)| {
        let expires = judge(rules, &document, &place, withholds, terms.runs_for)?;
        Ok((provider, expires))
    });
    let (working, faults): (Vec<Result<_, String>>, Vec<_>) = verdicts.partition(Result::is_ok);
    if working.is_empty() {
        let fault = faults.into_iter().find_map(Result::err);
        let no_entry =
            if rules.provider.is_some() { "has no entry for this job's providers" } else { NO_TOKEN };
        let fault = fault.as_deref().unwrap_or(no_entry);
        return Err(Denial::Skip(format!("{} {fault}", source.shown)));
    }
    let (providers, expiries): (Vec<_>, Vec<_>) = working.into_iter().flatten().unzip();

    let refresh_tokens = values(&document, &rules.withhold);
    let access_tokens: Vec<_> = values(&document, &rules.token).into_iter().map(|(place, _)| place).collect();
    // A token that is not a JWT has no date to read.
    let notes = (values(&document, rules.expires.as_slice()).into_iter())
        .filter(|(place, value)| expiry::of(value).is_none() && !access_tokens.contains(place))
        .map(|(place, _)| {
            format!("cannot read the date at {place} in {}, so that login may have expired", source.shown)
        })
        .chain(note)
        .collect();
    let write_back = (source
        .on_host
        .filter(|_| terms.refresh == Refresh::WriteBack && !refresh_tokens.is_empty()))
    .map(|on_host| WriteBack::new(source.path, on_host, &source.content, &refresh_tokens, access_tokens));
    let withheld = withholds && !refresh_tokens.is_empty();
    let secrets = secrets_in(rules, &source.content);
    if withheld {
        withhold(&mut document, &refresh_tokens);
    }

    let content = if document == original {
        without_bom(&source.content).to_vec()
    } else {
        render(&document, &source.content)
    };
    let file = GrantedFile { withheld, write_back, ..GrantedFile::new(source.path, content, secrets) };
    Ok(Credential {
        file,
        providers: providers.into_iter().flatten().collect(),
        expires: expiries.into_iter().flatten().min(),
        notes,
    })
}

/// What looks like a secret, and whatever `token` and `withhold` point at.
pub fn secrets_in(rules: &LoginFile, content: &[u8]) -> Vec<String> {
    let document = parse(content).unwrap_or_default();
    let named = values(&document, &rules.token).into_iter().chain(values(&document, &rules.withhold));
    let named = named.filter_map(|(_, value)| value.as_str().map(str::to_owned));
    secrets::in_credentials(content).into_iter().chain(named).collect()
}

/// Whether the refresh tokens are withheld, and a note where that is not what `--refresh` asks for.
fn withholds(
    rules: &LoginFile,
    document: &Value,
    source: &Source<'_>,
    terms: Terms<'_>,
) -> (bool, Option<String>) {
    let note = |text: &str| {
        (!values(document, &rules.withhold).is_empty()).then(|| format!("{} {text}", source.shown))
    };
    let needs_refresh = (values(document, rules.expires.as_slice()).iter())
        .filter_map(|(_, value)| expiry::of(value))
        .any(|expires| expiry::too_soon(expires, terms.runs_for.saturating_add(EARLY_REFRESH)).is_some());
    match terms.refresh {
        Refresh::Copy => (false, None),
        Refresh::WriteBack if source.on_host.is_some() => (false, None),
        _ if rules.reusable && needs_refresh => {
            (false, note("would not last, so the job gets its refresh token, which does not rotate"))
        }
        Refresh::WriteBack => (true, note("cannot be written back, so its refresh token is withheld")),
        Refresh::Withhold => (true, None),
    }
}

fn without_bom(content: &[u8]) -> &[u8] {
    content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content)
}

/// The error gives a place only: serde's own could quote a token.
pub fn parse(content: &[u8]) -> Result<Value, String> {
    match serde_json::from_slice::<Value>(without_bom(content)) {
        Ok(document) if document.is_object() || document.is_array() => Ok(document),
        Ok(_) => Err("is no JSON object".to_owned()),
        Err(error) => Err(format!("is not valid JSON (line {}, column {})", error.line(), error.column())),
    }
}

/// On one line or indented, like the file it came from.
pub fn render(document: &Value, like: &[u8]) -> Vec<u8> {
    let indented = like.trim_ascii().contains(&b'\n');
    if indented { format!("{document:#}\n") } else { format!("{document}\n") }.into_bytes()
}

/// The place and provider of each credential in the file, after removing those not `wanted`.
fn entries(
    rules: &LoginFile,
    document: &mut Value,
    wanted: Option<&BTreeSet<&str>>,
) -> Vec<(String, Option<String>)> {
    let Some(pattern) = &rules.provider else {
        let places = pointer::matches(document, entry_pattern(rules)).into_iter();
        return places.map(|(place, _)| (place, None)).collect();
    };
    let field = &pattern[pointer::parent(pattern).len()..];
    let (kept, others): (Vec<_>, Vec<_>) = (pointer::matches(document, pointer::parent(pattern)).into_iter())
        .map(|(place, entry)| (place, entry.pointer(field).and_then(Value::as_str).map(str::to_owned)))
        .partition(|(_, provider)| {
            wanted.is_none_or(|wanted| provider.as_deref().is_some_and(|provider| wanted.contains(provider)))
        });
    for (place, _) in others {
        pointer::remove(document, &place);
    }
    kept
}

/// Where all pointers start alike, as in `/*/key` and `/*/expires`, each match expires by itself.
fn entry_pattern(rules: &LoginFile) -> &str {
    let start = rules.expires.as_ref().and_then(|expires| Some(&expires[..expires.rfind("/*/")? + 2]));
    let is_shared = |start: &&str| {
        !rules.token.is_empty()
            && rules.token.iter().chain(&rules.withhold).all(|other| pointer::is_within(other, start))
    };
    start.filter(is_shared).unwrap_or_default()
}

/// When the credential at `entry` expires, or why it will not do.
fn judge(
    rules: &LoginFile,
    document: &Value,
    entry: &str,
    withholds: bool,
    runs_for: Duration,
) -> Result<Option<SystemTime>, String> {
    let own = |patterns: &[JsonPointer]| {
        values(document, patterns).into_iter().filter(|(place, _)| pointer::is_within(place, entry))
    };
    if !rules.token.is_empty() && own(&rules.token).next().is_none() {
        return Err(NO_TOKEN.to_owned());
    }
    let expires = own(rules.expires.as_slice()).filter_map(|(_, value)| expiry::of(&value)).max();
    let refreshable = own(&rules.withhold).next().is_some();
    match expires.and_then(|expires| expiry::too_soon(expires, runs_for)) {
        Some(lapse) if !refreshable => Err(lapse),
        Some(lapse) if withholds => {
            Err(format!("{lapse}, and its refresh token is withheld (see --refresh)"))
        }
        _ => Ok(expires),
    }
}

/// The places that the patterns name and that hold something.
fn values(document: &Value, patterns: &[JsonPointer]) -> Vec<(String, Value)> {
    (patterns.iter().flat_map(|pattern| pointer::matches(document, pattern)))
        .filter(|(_, value)| !value.is_null() && value.as_str() != Some(""))
        .map(|(place, value)| (place, value.clone()))
        .collect()
}

fn withhold(document: &mut Value, tokens: &[(String, Value)]) {
    for (place, token) in tokens {
        if let Some(slot) = document.pointer_mut(place) {
            *slot = DUMMY.into();
        }
        if token.is_string() {
            replace_copies(document, token);
        }
    }
}

fn replace_copies(value: &mut Value, token: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_copies(item, token)),
        Value::Object(map) => map.values_mut().for_each(|item| replace_copies(item, token)),
        _ if value == token => *value = DUMMY.into(),
        _ => {}
    }
}
