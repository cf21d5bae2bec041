//! Where logs and artifacts are, relative to the run's folder.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::digest::Digest;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

pub fn job_log(id: &str) -> String {
    format!("logs/{}.log", stem(id))
}

pub fn service_log(id: &str, service: &str) -> String {
    format!("logs/{}@{}.log", stem(id), stem(service))
}

pub fn image_log(name: &str) -> String {
    format!("logs/image={}.log", stem(name))
}

pub fn artifact_folder(id: &str) -> String {
    format!("artifacts/{}", stem(id))
}

/// Where a log or a folder of artifacts moves when its attempt is followed by another.
pub fn of_attempt(path: &str, attempt: u32) -> String {
    match path.strip_suffix(".log").filter(|_| path.starts_with("logs/")) {
        Some(start) => format!("{start}~{attempt}.log"),
        None => format!("{path}~{attempt}"),
    }
}

/// Whether `file_name` is the log of a build, or of a job with a known stem, its services and retries included.
pub fn is_log_of(file_name: &str, is_known: impl Fn(&str) -> bool) -> bool {
    let Some(name) = file_name.strip_suffix(".log") else { return false };
    let first_attempt =
        name.rsplit_once('~').filter(|(_, attempt)| attempt.parse::<u32>().is_ok()).map_or(name, |it| it.0);
    name.starts_with("image=") || is_known(first_attempt.split('@').next().unwrap_or_default())
}

/// Distinct for distinct names, and free of `:`, which CI artifact stores refuse.
pub fn stem(name: &str) -> String {
    let stem = utf8_percent_encode(name, ESCAPED).to_string().replace(':', "+");
    if stem.len() <= 110 {
        stem
    } else {
        format!("{}~{}", &stem[..70], Digest::new("name").add(name).finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_one_file_name_of_its_own() {
        assert_eq!(job_log("unit:24"), "logs/unit+24.log");
        assert_eq!(job_log("cli:../a+b"), "logs/cli+..%2Fa%2Bb.log");
        let long = "x".repeat(400);
        assert_ne!(job_log(&format!("{long}1")), job_log(&format!("{long}2")));
        assert!(service_log(&long, &long).len() < 255);
    }
}
