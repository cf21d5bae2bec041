//! The forms that a scalar can have, each with its own check and hint.

use std::time::Duration;

use super::problem::quoted;
use super::template::OPEN;
use crate::error::UsageError;

pub trait Form {
    type Value;
    fn parse(text: &str) -> Result<Self::Value, UsageError>;
}

/// How many of a job's tests may be skipped.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SkipLimit {
    Count(u64),
    /// Of all its tests, from 0 to 100.
    Percent(f64),
}

/// `form!(Name -> Value, what it is, hint, |text| Option<Value> or Result<Value, cause>)`
macro_rules! form {
    ($name:ident -> $value:ty, $what:literal, $hint:literal, $parse:expr) => {
        form!($name -> $value, |text| {
            let parse: fn(&str) -> Option<$value> = $parse;
            parse(text).ok_or_else(|| not(text, $what).hint($hint))
        });
    };
    ($name:ident, $what:literal, $hint:literal, $accepts:expr) => {
        form!($name -> String, $what, $hint, |text| {
            let accepts: fn(&str) -> bool = $accepts;
            accepts(text).then(|| text.to_owned())
        });
    };
    ($name:ident -> $value:ty, $parse:expr) => {
        #[derive(Debug, Clone)]
        pub struct $name;

        impl Form for $name {
            type Value = $value;

            fn parse(text: &str) -> Result<$value, UsageError> {
                let parse: fn(&str) -> Result<$value, UsageError> = $parse;
                parse(text)
            }
        }
    };
}

fn not(text: &str, what: &str) -> UsageError {
    UsageError::new(format!("{} is not {what}", quoted(text)))
}

/// Letters, digits and the given signs, but never nothing.
fn made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|each| each.is_ascii_alphanumeric() || signs.contains(each))
}

fn is_name(text: &str, signs: &str) -> bool {
    made_of(text, signs) && !text.starts_with(['.', '-']) && text.len() <= 63
}

pub fn is_variable(text: &str) -> bool {
    made_of(text, "_") && !text.starts_with(|first: char| first.is_ascii_digit())
}

fn is_line(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_control)
}

/// Without `.`, empty steps or a slash at either end. `None` if it climbs or is not one line.
fn tidy(path: &str) -> Option<String> {
    let steps: Vec<_> = path.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
    (is_line(path) && !steps.contains(&"..")).then(|| steps.join("/"))
}

fn relative(path: &str) -> Option<String> {
    tidy(path).filter(|_| !path.starts_with(['/', '~']))
}

fn glob(text: &str, pattern: &str) -> Result<String, UsageError> {
    match globset::Glob::new(pattern) {
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err(not(text, &format!("a glob: {}", error.kind()))
            .hint("`*`, `**`, `?`, `[a-z]` and `{a,b}` are special; a backslash makes a sign plain")),
    }
}

/// Units count in 1024s, as they do for `docker run --memory`.
fn bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit)?;
    let bytes = number.trim().parse::<f64>().ok()? * (1u64 << (10 * power)) as f64;
    ((6 << 20) as f64..1e18).contains(&bytes).then_some(bytes as u64)
}

form!(Text -> String, |text| Ok(text.to_owned()));
form!(Line, "one line of text", "remove line breaks and control characters", is_line);
form!(CommaList -> Vec<String>, |text| {
    Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
});
form!(Script -> String, |text| match text.trim() {
    "" => Err(UsageError::new("the script is empty").hint("write the commands to run")),
    script if script.contains(OPEN) => Err(UsageError::new("`${{` is refused in `run`, where a value would become shell code")
        .hint("set a variable in `env` and use \"$NAME\"; each axis is already there as \"$MATRIX_<AXIS>\"")),
    _ => Ok(text.to_owned()),
});

form!(Name, "a name", "use up to 63 letters, digits, `_`, `.` and `-`", |text| is_name(text, "_.-"));
form!(AxisName, "a name for an axis", "use letters, digits, `_` and `-`", |text| is_name(text, "_-"));
form!(
    AxisValue,
    "a matrix value",
    "it goes into a job's id: use up to 100 characters, without `:` or `#`, \
    and put longer text in a field, as in `{ name: pg17, image: 'postgres:17' }`",
    |text| { is_line(text) && text.chars().count() <= 100 && !text.contains([':', '#']) }
);
form!(
    ServiceName,
    "a name for a service",
    "it is a host name: use lower-case letters, digits, `-` and `_`; \
    `job` and `localhost` are taken",
    |text| {
        is_name(text, "_-") && !text.contains(char::is_uppercase) && !matches!(text, "job" | "localhost")
    }
);
form!(
    ImageName,
    "a name for an image",
    "use lower-case words and digits, joined by `-`, `_` or `.`",
    |text| {
        is_name(text, "_.-")
            && !text.contains(char::is_uppercase)
            && !text.split(['_', '.', '-']).any(str::is_empty)
    }
);
form!(ImageRef, "an image", "name a folder of `images/`, or a reference such as `postgres:17`", |text| {
    made_of(text, "_.-/:@[]") && !text.starts_with(['.', '-', '/', ':']) && !text.ends_with([':', '/', '@'])
});
form!(Package, "an npm package", "write its name, without a version", |text| {
    made_of(text.strip_prefix('@').unwrap_or(text), "_.-/") && !text.starts_with(['.', '-', '/'])
});
form!(User, "a user", "write `NAME`, `UID` or `UID:GID`", |text| {
    text.splitn(2, ':').all(|part| is_name(part, "_.-"))
});
form!(Variable, "a name for a variable", "use letters, digits and `_`, and no digit first", is_variable);
// In a name that is all capitals, a dash is far more often a slip for `_` than meant.
form!(
    EnvName,
    "a name for a variable",
    "use letters, digits, `_` and `.`, and no digit first; `-` can stand in a name with a dot or a small letter",
    |text| {
        let is_setting = text.contains(|each: char| each == '.' || each.is_ascii_lowercase());
        is_variable(text)
            || is_setting && !text.starts_with(['.', '-']) && is_variable(&text.replace(['.', '-'], "_"))
    }
);
form!(VariablePattern, "a variable or a prefix of variables", "write `NAME` or `PREFIX_*`", |text| {
    is_variable(text.strip_suffix('*').unwrap_or(text))
});
form!(HeaderName, "a name for a header", "use letters, digits and `-`", |text| is_name(text, "_-"));
form!(Url, "an HTTP address", "write one such as `http://localhost:8080/health`", |text| {
    (text.starts_with("http://") || text.starts_with("https://")) && is_line(text) && !text.contains(' ')
});

form!(Timeout -> Duration, "a duration of up to 30 days", "write one such as `90s`, `20m` or `1h 30m`", |text| {
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && time.as_secs() <= 30 * 86_400)
});
form!(Memory -> u64, "an amount of memory", "write one such as `512m` or `2g`; the least is `6m`", bytes);
form!(Cpus -> f64, "a number of CPUs", "write one such as `2` or `0.5`", |text| {
    text.parse().ok().filter(|cpus| (0.01..=4096.0).contains(cpus))
});
form!(Retries -> u32, "a number of retries", "write a whole number from 0 to 100", |text| {
    text.parse().ok().filter(|retries| *retries <= 100)
});
form!(ExitCode -> u8, "an exit code", "write a number from 0 to 255", |text| text.parse().ok());
form!(MaxSkipped -> SkipLimit, "a limit of skipped tests", "write a count such as `3`, or a share such as `10%`", |text| {
    match text.strip_suffix('%') {
        Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(SkipLimit::Percent),
        None => text.parse().ok().map(SkipLimit::Count),
    }
});
form!(Port -> u16, "a port", "write a number from 1 to 65535", |text| text.parse().ok().filter(|port| *port > 0));

form!(InnerPath -> String, "a path inside its folder", "write a relative path without `..`", |text| {
    relative(text).filter(|path| !path.is_empty())
});
form!(CheckoutFolder -> String, "a folder of the checkout", "write `.` or a relative path without `..`", |text| {
    relative(text).map(|path| if path.is_empty() { ".".into() } else { path })
});
form!(AbsolutePath -> String, "an absolute path", "write a folder such as `/opt/tools`, without `..`", |text| {
    tidy(text).filter(|path| text.starts_with('/') && !path.is_empty()).map(|path| format!("/{path}"))
});
form!(Workdir -> String, "a working directory", "write `/path`, `~/path` or `path`, without `..`", |text| {
    tidy(text).map(|_| text.to_owned())
});
form!(CachePath -> String, "a folder for a cache", "write `/path`, `~/path` or `path`, without `..`", |text| {
    let path = tidy(text).filter(|path| !matches!(path.as_str(), "" | "~"))?;
    Some(if text.starts_with('/') { format!("/{path}") } else { path })
});

form!(IdGlob -> String, |text| glob(text, text));
form!(PathGlob -> String, |text| glob(&InnerPath::parse(text)?, text));
form!(ResultsGlob -> String, |text| match text.starts_with('/') {
    true => glob(&AbsolutePath::parse(text)?, text),
    false => PathGlob::parse(text),
});
form!(InputGlob -> String, |text| {
    let pattern = text.strip_prefix('!').unwrap_or(text);
    InnerPath::parse(pattern)?;
    glob(text, pattern)
});
form!(IgnoreLine -> String, |text| match ignore::gitignore::GitignoreBuilder::new("").add_line(None, text) {
    Ok(_) => Line::parse(text),
    Err(_) => Err(not(text, "a line of a gitignore file").hint("close each `{` and `[`")),
});
// Only parsed: compiling costs far more, and is left to the jobs that run.
form!(Pattern -> String, |text| {
    let cause = match regex_syntax::ParserBuilder::new().utf8(false).build().parse(text) {
        Ok(_) => return Ok(text.to_owned()),
        Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
        Err(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        Err(error) => error.to_string(),
    };
    Err(not(text, &format!("a regular expression: {cause}"))
        .hint("a backslash makes a sign plain, as in `\\(`; put the whole in single quotes"))
});
