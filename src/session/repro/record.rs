//! Gathers what a job's last run was made of into a repro file.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::file::{self, Repro, StoredFile};
use crate::error::UsageError;
use crate::event::{JobResult, RunInfo, Subject, without_repeat};
use crate::log;
use crate::mask::Masker;
use crate::plan::{self, Request, Selection};
use crate::report::history::PastRun;
use crate::report::text;
use crate::session::{Caller, Past, Project, RunOptions, Variables, secrets};
use crate::subject::{self, Change, ChangeKind};

const LOG_BYTES: u64 = 128 * 1024;
const CHANGES_BYTES: u64 = 8 << 20;

/// Returns the repro and the file that it was written to.
pub fn record(caller: Caller, options: RunOptions, job: &[String]) -> Result<(Repro, PathBuf)> {
    let (last, ids) = Past::open(&caller, &options)?.find(None, job)?;
    let (run, result) = (&last.info, one_result(&last, &ids)?);
    let pack = options.pack.or_else(|| run.values_of("--pack").next().map(PathBuf::from));
    let options = RunOptions { pack, release: run.subject.release.clone(), mock: run.mock, ..options };
    let project = Project::open(caller, &options)?;
    let id = without_repeat(&result.id);
    let variables = Variables::new(&project, &options)?;
    let masker = every_secret(&project, &options)?;
    let masked = |mut change: Change| {
        let (mut stream, mut bytes) = (masker.stream(), Vec::new());
        stream.push(&change.bytes, &mut bytes);
        stream.finish(&mut bytes);
        if bytes != change.bytes {
            project.say(format!("A secret in {} was masked", change.path));
            change.bytes = bytes;
        }
        StoredFile::from(change)
    };

    let changes = uncommitted(&project, run)?;
    let pack = project.pack.content()?.into_iter().map(|file| {
        let kind = if file.executable { ChangeKind::Executable } else { ChangeKind::File };
        Change { path: file.path, kind, bytes: file.bytes }
    });
    let request = Request { selection: Selection::Patterns(vec![id.to_owned()]), ..Default::default() };
    // A job that needs a value from `-e` cannot be planned without it; the run's flags name that variable.
    let planned = plan::plan(&project.pack, &request, &variables.host(&options)).map(|plan| plan.jobs);
    let read = planned.into_iter().flatten().flat_map(|job| job.reads_env);
    let repro = Repro {
        format: file::FORMAT,
        ocdock: run.version.clone(),
        job: id.to_owned(),
        args: run.args.iter().map(|arg| masker.mask_str(arg)).collect(),
        mock: run.mock,
        subject: Subject { dirty: !changes.is_empty(), ..run.subject.clone() },
        platform: run.platform.clone(),
        platform_chosen: run.values_of("--platform").next().is_some(),
        engine: run.engine.clone(),
        images: last.images.clone(),
        variables: read
            .filter(|name| variables.on_host.contains_key(name))
            .chain(run.values_of("-e").cloned())
            .collect(),
        verdict: result.verdict,
        reason: result.reason.clone(),
        notes: result.notes.clone(),
        log: result
            .log
            .iter()
            .flat_map(|log| end_of_log(&last.folder.join(log), &masker).unwrap_or_default())
            .collect(),
        changes: changes.into_iter().map(masked).collect(),
        pack: pack.map(masked).collect(),
    };

    let name = Path::new(&log::artifact_folder(id)).file_name().unwrap_or_default().display().to_string()
        + ".repro.json";
    let path = match &options.out {
        Some(out) if out.extension().is_some_and(|extension| extension == "json") => out.clone(),
        out => out.as_ref().unwrap_or(&last.folder).join(name),
    };
    let json = text::json(&repro) + "\n";
    if json.len() as u64 > file::MOST_BYTES {
        bail!(
            UsageError::new("the pack and the changes are too large for a repro file")
                .hint("keep large inputs in the checkout, committed")
        );
    }
    (path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, json)))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok((repro, path))
}

fn one_result<'a>(run: &'a PastRun, ids: &[String]) -> Result<&'a JobResult> {
    let results: Vec<_> = run.results.iter().filter(|job| ids.contains(&job.id)).collect();
    let failed: Vec<_> = results.iter().copied().filter(|job| job.verdict.is_failure()).collect();
    match (results.as_slice(), failed.as_slice()) {
        ([only], _) | (_, [only]) => Ok(only),
        ([], _) => bail!(UsageError::new("that job is still running").hint("wait for its end")),
        _ => bail!(
            UsageError::new(format!("that names {} jobs", ids.len()))
                .hint(format!("name one: {}", ids.join(", ")))
        ),
    }
}

fn uncommitted(project: &Project, run: &RunInfo) -> Result<Vec<Change>> {
    if run.subject.release.is_some() || run.values_of("--ref").next().is_some() {
        return Ok(Vec::new());
    }
    let Some(commit) = &run.subject.commit else {
        bail!(
            UsageError::new("a repro names a commit, and this checkout has none")
                .hint("commit the files with git, and run the job again")
        );
    };
    subject::changes_since(&project.checkout, commit, &project.pack.manifest.excludes, CHANGES_BYTES)
}

/// Of all the user's logins, as one may have been pasted into a file that is about to be published.
fn every_secret(project: &Project, options: &RunOptions) -> Result<Masker> {
    let mut variables = Variables::new(project, options)?;
    variables.source_profile(project)?;
    secrets::add_variables(project, &variables);
    secrets::add_files(project, &variables);
    secrets::add_client_proxies(project, options);
    Ok(project.caller.secrets.masker())
}

fn end_of_log(path: &Path, masker: &Masker) -> std::io::Result<Vec<String>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    Ok(log::as_text(masker, &strip_ansi_escapes::strip(bytes)).lines().map(str::to_owned).collect())
}
