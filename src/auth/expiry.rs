//! When a token stops working.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde_json::Value;

/// As seconds this is the year 5138, and as milliseconds 1973.
const FIRST_IN_MILLISECONDS: f64 = 1e11;

/// Reads seconds or milliseconds since 1970, a date, or a JWT's `exp`.
pub fn of(value: &Value) -> Option<SystemTime> {
    let Some(text) = value.as_str() else { return from_number(value.as_f64()?) };
    (text.parse().ok().and_then(from_number)).or_else(|| from_date(text.trim())).or_else(|| from_jwt(text))
}

fn from_number(number: f64) -> Option<SystemTime> {
    let seconds = if number < FIRST_IN_MILLISECONDS { number } else { number / 1000.0 };
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

/// RFC 3339 or RFC 2822. A date without an offset is in UTC.
fn from_date(text: &str) -> Option<SystemTime> {
    let date: Timestamp =
        (text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?)))
            .or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text))
            .ok()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(date.as_second().max(0).unsigned_abs()))
}

fn from_jwt(token: &str) -> Option<SystemTime> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    from_number(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?)
}

/// Why a token that cannot be refreshed will not do for a job of that length.
pub fn too_soon(expires: SystemTime, runs_for: Duration) -> Option<String> {
    let rounded = |time: Duration| {
        let seconds = time.as_secs();
        humantime::format_duration(Duration::from_secs(if seconds < 60 {
            seconds
        } else {
            seconds / 60 * 60
        }))
    };
    match expires.duration_since(SystemTime::now()) {
        Err(_) => Some("has expired".to_owned()),
        Ok(left) if left < runs_for => {
            Some(format!("expires in {}, within the job's timeout of {}", rounded(left), rounded(runs_for)))
        }
        Ok(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_gives_the_same_moment() {
        let jwt = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"exp":1800000000}"#));
        let forms = json!([
            1_800_000_000,
            1_800_000_000_000_u64,
            "1800000000",
            "2027-01-15T08:00:00.000Z",
            "2027-01-15T01:00:00-07:00",
            "2027-01-15T13:30:00+0530",
            "2027-01-15 08:00:00",
            "Fri, 15 Jan 2027 08:00:00 GMT",
            jwt
        ]);
        for form in forms.as_array().unwrap() {
            assert_eq!(of(form), Some(UNIX_EPOCH + Duration::from_secs(1_800_000_000)), "{form}");
        }
    }

    #[test]
    fn anything_else_gives_none() {
        for form in json!([null, -1, 1e300, "opaque", "a.b.c", "NaN", {}]).as_array().unwrap() {
            assert_eq!(of(form), None, "{form}");
        }
    }
}
