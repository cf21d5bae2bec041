//! `summary.json`. The fields that may be absent appear only where they have something to say.

use serde::Serialize;

use super::model::Run;
use super::text;
use super::trend::{Change, Trends};
use crate::event::{FORMAT, Shard, StageInfo, Subject, TestCounts, TestFailure, Verdict};

#[derive(Serialize)]
struct Summary<'a> {
    format: u32,
    run: &'a str,
    exit_code: u8,
    mock: bool,
    subject: &'a Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<Shard>,
    images: Vec<Image<'a>>,
    stage: StageInfo,
    jobs: Vec<Job<'a>>,
}

#[derive(Serialize)]
struct Image<'a> {
    name: &'a str,
    id: &'a str,
    built: bool,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    built_from: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
}

#[derive(Serialize)]
struct Job<'a> {
    id: &'a str,
    verdict: Verdict,
    reason: Option<&'a str>,
    exit_code: Option<i64>,
    attempts: u32,
    seconds: f64,
    logins: &'a [String],
    log: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    service_logs: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    artifacts: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notes: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale_image: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tests: Option<TestCounts>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    failed_tests: &'a [TestFailure],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    flaky_tests: &'a [TestFailure],
    #[serde(skip_serializing_if = "Option::is_none")]
    reused: Option<&'a str>,
}

pub fn render(run: &Run, trends: &Trends) -> String {
    let images = run.images.iter().map(|image| &image.info).map(|image| Image {
        name: &image.name,
        id: &image.id,
        built: image.built,
        seconds: to_millisecond(image.seconds),
        built_from: image.built_from.as_deref(),
        stale: image.stale,
    });
    let jobs = run.results().map(|job| Job {
        id: &job.id,
        verdict: job.verdict,
        reason: job.reason.as_deref(),
        exit_code: job.exit_code,
        attempts: job.attempts,
        seconds: to_millisecond(job.seconds),
        logins: &job.logins,
        log: job.log.as_deref(),
        service_logs: &job.service_logs,
        artifacts: &job.artifacts,
        notes: &job.notes,
        stale_image: job.stale_image,
        change: trends.change(job),
        tests: job.tests,
        failed_tests: &job.failed_tests,
        flaky_tests: &job.flaky_tests,
        reused: job.reused.as_deref(),
    });
    let stage = run.stage();
    text::json(&Summary {
        format: FORMAT,
        run: &run.info.run,
        exit_code: run.exit_code(),
        mock: run.info.mock,
        subject: &run.info.subject,
        shard: run.info.shard,
        images: images.collect(),
        stage: StageInfo { seconds: to_millisecond(stage.seconds), ..stage },
        jobs: jobs.collect(),
    })
}

fn to_millisecond(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::report::samples;

    #[test]
    fn fields_are_spelled_as_documented() {
        let summary: Value =
            serde_json::from_str(&render(&Run::of(&samples::green()), &Trends::default())).unwrap();
        let job = |id: &str| {
            json!({ "id": id, "verdict": "passed", "reason": null, "exit_code": 0, "attempts": 1,
                    "seconds": 8.4, "logins": [], "log": format!("logs/{id}.log") })
        };
        let expected = json!({
            "format": 1, "run": "7f3a", "exit_code": 0, "mock": false,
            "subject": { "commit": samples::COMMIT, "dirty": true },
            "images": [{ "name": "app", "id": "sha256:1d", "built": false, "seconds": 0.01 }],
            "stage": { "files": 13056, "bytes_sent": 0, "seconds": 0.08 },
            "jobs": [job("lint"), job("unit")],
        });
        assert_eq!(summary, expected);
    }

    #[test]
    fn tests_and_reuse_have_their_fields() {
        let summary: Value =
            serde_json::from_str(&render(&Run::of(&samples::with_tests()), &Trends::default())).unwrap();
        let [reused, _, failed] = &summary["jobs"].as_array().unwrap()[..] else { panic!("three jobs") };
        assert_eq!([&reused["verdict"], &reused["reused"]], ["passed", "c01d"]);
        assert_eq!(failed["tests"], json!({ "passed": 1200, "failed": 3, "skipped": 0 }));
        assert_eq!(failed["failed_tests"][0]["name"], "cart > rounds");
    }
}
