//! Joins the shards of one plan into the events and files of a single run.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::model::Run;
use super::{journal, text};
use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::{Event, FORMAT, Record, RunInfo};

/// The folder of a run that is over.
pub struct Source {
    pub folder: PathBuf,
    pub records: Vec<Record>,
    pub run: Run,
}

impl Source {
    pub fn read(folder: &Path) -> Result<Self, UsageError> {
        if journal::is_live(folder) {
            return Err(UsageError::new(format!("the run in {} is still going", folder.display()))
                .hint("wait for it"));
        }
        let records = journal::read(folder)?;
        Ok(Self { folder: folder.into(), run: Run::of(&records), records })
    }

    fn index(&self) -> usize {
        self.run.info.shard.map_or(1, |shard| shard.index)
    }
}

/// Puts `shards` in order, and refuses them unless they are all the parts of one run, once each.
pub fn check(shards: &mut [Source]) -> Result<(), UsageError> {
    shards.sort_by_key(Source::index);
    let [first, ..] = &*shards else { return Ok(()) };
    let mut count = 0;
    for shard in &*shards {
        let [ours, theirs] = [first, shard].map(|source| source.folder.display());
        let Some(part) = shard.run.info.shard else {
            let refusal = UsageError::new(format!("the run in {theirs} is not a shard"));
            return Err(refusal.hint("only runs made with --shard K/N can be merged"));
        };
        count = part.count;
        if let Some(difference) = difference(&first.run.info, &shard.run.info) {
            let refusal =
                UsageError::new(format!("{ours} and {theirs} are not shards of one run: {difference}"));
            return Err(refusal.hint("run every shard on the same commit, with the same selection and flags"));
        }
    }
    check_files(shards)?;
    if let Some([a, b]) = shards.array_windows().find(|[a, b]| a.index() == b.index()) {
        let (index, a, b) = (a.index(), a.folder.display(), b.folder.display());
        let refusal = UsageError::new(format!("shard {index}/{count} is given twice: in {a} and in {b}"));
        return Err(refusal.hint("leave one of them out"));
    }
    let present: HashSet<_> = shards.iter().map(Source::index).collect();
    let absent = (1..=count).filter(|index| !present.contains(index));
    let missing: Vec<_> = absent.take(20).map(|index| format!("{index}/{count}")).collect();
    if !missing.is_empty() {
        let refusal = UsageError::new(format!("a merge needs every shard; missing: {}", missing.join(", ")));
        return Err(
            refusal.hint("name the folders of all shards, or leave out --out to rebuild one shard's reports")
        );
    }
    let mut seen = HashSet::new();
    match shards.iter().flat_map(|shard| shard.run.jobs.keys()).find(|&id| !seen.insert(id)) {
        Some(id) => Err(UsageError::new(format!("the job `{}` is in two shards", text::line(id)))
            .hint("run every shard with the same version of ocdock")),
        None => Ok(()),
    }
}

/// A commit does not tell the files apart once they have edits.
fn check_files(shards: &[Source]) -> Result<(), UsageError> {
    let hint = "run every shard on the same files, and keep its --out outside the checkout or ignored by git";
    if let Some(shard) = shards.iter().find(|shard| shards.len() > 1 && shard.run.stage().drifted) {
        let message = format!("files changed while the shard in {} was staged", shard.folder.display());
        return Err(UsageError::new(message).hint(hint));
    }
    // Machines may check one commit out with other line ends or modes, and that is still the same commit.
    let is_exact = |shard: &Source| shard.run.info.subject.commit.is_some() && !shard.run.info.subject.dirty;
    let staged: Vec<_> = shards.iter().filter(|shard| shard.run.info.staged.is_some()).collect();
    match staged.array_windows().find(|[a, b]| a.run.info.staged != b.run.info.staged) {
        Some([a, b]) if !staged.iter().all(|shard| is_exact(shard)) => {
            let (a, b) = (a.folder.display(), b.folder.display());
            let message = format!("{a} and {b} are not shards of one run: their uncommitted files differ");
            Err(UsageError::new(message).hint(hint))
        }
        _ => Ok(()),
    }
}

fn difference(a: &RunInfo, b: &RunInfo) -> Option<String> {
    let count = |run: &RunInfo| run.shard.map_or(1, |shard| shard.count);
    if count(a) != count(b) {
        Some(format!("one is of {} shards, the other of {}", count(a), count(b)))
    } else if (&a.subject.commit, a.subject.release_id()) != (&b.subject.commit, b.subject.release_id()) {
        Some(text::line(&format!(
            "one tested {}, the other {}",
            text::subject(&a.subject),
            text::subject(&b.subject)
        )))
    } else if a.mock != b.mock {
        Some("only one is a mock run".into())
    } else if a.args != b.args || a.values_of("--platform").ne(b.values_of("--platform")) {
        Some("they differ in --platform, or in what follows `--`".into())
    } else {
        (a.plan != b.plan).then(|| "their plans differ, in the jobs or in the pack's files".into())
    }
}

/// The events of the checked `shards` as one run, whose results go to `out`.
pub fn events(shards: &[Source], out: &Path) -> Vec<Record> {
    let info = joint_info(shards, out);
    let time = |text: &str| humantime::parse_rfc3339(text).ok();
    let start = time(&info.started);
    let mut records = vec![Record { at: 0.0, event: Event::RunStarted(Box::new(info)) }];
    for shard in shards {
        let later =
            time(&shard.run.info.started).zip(start).and_then(|(own, first)| own.duration_since(first).ok());
        let offset = later.unwrap_or_default().as_secs_f64();
        let own = (shard.records.iter())
            .filter(|record| !matches!(record.event, Event::RunStarted(_) | Event::RunFinished { .. }))
            .cloned()
            .chain(loose_ends(shard).into_iter().map(|event| Record { at: shard.run.seconds, event }));
        records.extend(own.map(|record| Record { at: record.at + offset, ..record }));
    }
    records.sort_by(|a, b| a.at.total_cmp(&b.at));
    let run = Run::of(&records);
    records.push(Record { at: run.seconds, event: Event::RunFinished { exit_code: run.exit_code() } });
    records
}

/// What a killed shard never got to say.
fn loose_ends(shard: &Source) -> Vec<Event> {
    let killed = shard.run.recorded_exit_code.is_none();
    let notice = killed.then(|| Event::Notice { message: format!("shard {} was killed", shard.index()) });
    let unfinished = shard.run.jobs.values().filter(|job| job.finished_at.is_none());
    unfinished.map(|job| Event::JobFinished(job.result.clone())).chain(notice).collect()
}

fn joint_info(shards: &[Source], out: &Path) -> RunInfo {
    let infos = || shards.iter().map(|shard| &shard.run.info);
    let distinct = |values: Vec<String>| Vec::from_iter(indexmap::IndexSet::<String>::from_iter(values));
    // Merging the same shards again gives the same run, not another.
    let mut digest = Digest::new("merged run");
    infos().for_each(|info| _ = digest.add(&info.run));
    let mut joint = RunInfo {
        format: FORMAT,
        run: format!("merged-{}", &digest.finish()[..10]),
        started: infos().map(|info| info.started.clone()).min().unwrap_or_default(),
        engine: distinct(infos().map(|info| info.engine.clone()).collect()).join(", "),
        platform: distinct(infos().map(|info| info.platform.clone()).collect()).join(", "),
        folder: out.to_string_lossy().into_owned(),
        parallel: infos().map(|info| info.parallel).fold(0, usize::saturating_add),
        strict: infos().any(|info| info.strict),
        require: distinct(infos().flat_map(|info| info.require.clone()).collect()),
        shard: None,
        staged: infos().find_map(|info| info.staged.clone()),
        jobs: infos().flat_map(|info| info.jobs.clone()).collect(),
        merged_from: infos().map(|info| info.run.clone()).collect(),
        ..infos().next().cloned().unwrap_or_default()
    };
    joint.subject.dirty = infos().any(|info| info.subject.dirty);
    joint.jobs.sort_by(|a, b| (&a.recipe, &a.id).cmp(&(&b.recipe, &b.id)));
    joint
}

/// Copies logs and artifacts to `out`. Where two shards have a file of one name, as the log of an
/// image that both built, the later one's moves to a folder of its own, and its events follow.
pub fn gather_files(shards: &mut [Source], out: &Path) -> Result<()> {
    let mut taken = HashSet::new();
    for shard in shards {
        let mut moved = HashMap::new();
        for top in ["logs", "artifacts"] {
            for file in files_under(&shard.folder.join(top))? {
                let usual = Path::new(top).join(&file);
                let mut place = usual.clone();
                if !taken.insert(usual.clone()) {
                    place = Path::new(top).join(format!("shard-{}", shard.index())).join(&file);
                    moved.insert(usual.to_string_lossy().into_owned(), place.to_string_lossy().into_owned());
                }
                copy(&shard.folder.join(usual), &out.join(place))?;
            }
        }
        for path in shard.records.iter_mut().flat_map(|record| paths_in(&mut record.event)) {
            if let Some(place) = moved.get(path) {
                path.clone_from(place);
            }
        }
    }
    Ok(())
}

/// Regular files only: a link in a downloaded folder could point at anything on this machine.
fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build() {
            let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
            if entry.file_type().is_some_and(|kind| kind.is_file()) {
                files.push(entry.path().strip_prefix(folder)?.to_owned());
            }
        }
    }
    Ok(files)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    // An earlier merge may have left a read-only file there.
    let _ = fs::remove_file(to);
    (to.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::copy(from, to).map(drop))
        .with_context(|| text::line(&format!("cannot copy {} to {}", from.display(), to.display())))
}

fn paths_in(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::ImageFailed { log, .. } => log.iter_mut().collect(),
        Event::JobFinished(job) => {
            let artifacts = job.artifacts.iter_mut().chain(&mut job.masked_artifacts);
            job.log.iter_mut().chain(&mut job.service_logs).chain(artifacts).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Verdict::*;
    use crate::event::{JobResult, Shard, Verdict};
    use crate::exit;
    use crate::report::samples;

    fn shard(index: usize, verdict: Verdict, edit: impl FnOnce(&mut RunInfo)) -> Source {
        let id = format!("job{index}");
        let mut info =
            RunInfo { run: id.clone(), shard: Some(Shard { index, count: 2 }), ..samples::info(&[&id]) };
        edit(&mut info);
        let result = JobResult { log: Some("logs/build.log".into()), ..samples::result(&id, verdict) };
        let records = samples::single(info, result);
        Source { folder: id.into(), run: Run::of(&records), records }
    }

    fn merged(shards: &[Source]) -> Run {
        Run::of(&events(shards, Path::new("out")))
    }

    #[test]
    fn the_merged_run_earns_its_own_exit_code() {
        let code =
            |a, b, strict| merged(&[shard(1, a, |_| {}), shard(2, b, |run| run.strict = strict)]).exit_code();
        assert_eq!(code(Passed, Skipped, false), exit::OK);
        assert_eq!(code(Passed, Skipped, true), exit::FAILED);
        assert_eq!(code(Failed, Passed, false), exit::FAILED);
        assert_eq!(code(Skipped, Skipped, false), exit::NOTHING_TESTED);
    }

    #[test]
    fn a_killed_shard_fails_the_run_at_its_own_time() {
        let mut killed = shard(2, Passed, |run| run.started = "2026-03-01T02:01:00.000Z".into());
        killed.records.truncate(2);
        killed.run = Run::of(&killed.records);
        let run = merged(&[shard(1, Passed, |_| {}), killed]);
        assert_eq!(
            (run.recorded_exit_code, run.jobs["job2"].result.verdict),
            (Some(exit::FAILED), Cancelled)
        );
        assert_eq!(run.jobs["job2"].started_at, Some(61.0));
    }

    #[test]
    fn shards_of_different_runs_are_refused() {
        let refusal = |edit: fn(&mut RunInfo)| {
            check(&mut [shard(1, Passed, |_| {}), shard(2, Passed, edit)]).unwrap_err().message
        };
        assert!(refusal(|run| run.shard = None).contains("not a shard"));
        assert!(refusal(|run| run.shard = Some(Shard { index: 2, count: 3 })).contains("the other of 3"));
        assert!(refusal(|run| run.subject.commit = Some("other".into())).contains("the other other"));
        assert!(refusal(|run| run.mock = true).contains("mock"));
        assert!(refusal(|run| run.plan = "other".into()).contains("plans differ"));
        assert!(refusal(|run| run.jobs[0].id = "job1".into()).contains("in two shards"));
    }

    #[test]
    fn shards_with_edits_merge_only_if_their_files_were_the_same() {
        let merges = |dirty, digests: [Option<&str>; 2]| {
            let mut shards = [1, 2].map(|index| {
                shard(index, Passed, |run| {
                    (run.subject.dirty, run.staged) = (dirty, digests[index - 1].map(String::from))
                })
            });
            check(&mut shards).is_ok()
        };
        assert!(!merges(true, [Some("a"), Some("b")]));
        assert!(merges(true, [Some("a"), Some("a")]) && merges(true, [Some("a"), None]));
        assert!(merges(false, [Some("a"), Some("b")]));
    }

    #[test]
    fn files_of_one_name_are_both_kept_and_links_are_not_followed() {
        let root = tempfile::tempdir().unwrap();
        let mut shards = [shard(1, Failed, |_| {}), shard(2, Failed, |_| {})];
        for shard in &mut shards {
            shard.folder = root.path().join(&shard.folder);
            fs::create_dir_all(shard.folder.join("logs")).unwrap();
            fs::write(shard.folder.join("logs/build.log"), &shard.run.info.run).unwrap();
            std::os::unix::fs::symlink("build.log", shard.folder.join("logs/link")).unwrap();
            std::os::unix::fs::symlink("logs", shard.folder.join("artifacts")).unwrap();
        }
        let out = root.path().join("out");
        gather_files(&mut shards, &out).unwrap();
        for result in merged(&shards).results() {
            assert_eq!(fs::read_to_string(out.join(result.log.as_ref().unwrap())).unwrap(), result.id);
        }
        assert_eq!(files_under(&out).unwrap().len(), 2);
    }
}
