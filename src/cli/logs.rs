//! `ocdock logs`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::args::LogsArgs;
use super::console;
use crate::error::UsageError;
use crate::exit;
use crate::log::{self, Lines};
use crate::report::history::PastRun;
use crate::report::text;
use crate::session::Past;

pub fn logs(past: &Past, args: &LogsArgs) -> Result<u8> {
    let (run, mut ids) = past.find(args.run.as_deref(), &args.job)?;
    let failed: Vec<_> =
        run.results.iter().filter(|job| job.verdict.is_failure()).map(|job| job.id.clone()).collect();
    if args.job.is_empty() && !args.follow && !failed.is_empty() {
        ids = failed;
    }
    let mut shown = 0;
    for id in &ids {
        if ids.len() > 1 {
            console::print(format!("==> {id} <=="));
        }
        match show(past, &run, id, args) {
            Ok(()) => shown += 1,
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) =>
            {
                return Ok(exit::OK);
            }
            Err(error) if ids.len() > 1 => console::say(format!("{error:#}")),
            Err(error) => return Err(error),
        }
    }
    Ok(if shown > 0 { exit::OK } else { exit::BAD_INPUT })
}

fn show(past: &Past, run: &PastRun, id: &str, args: &LogsArgs) -> Result<()> {
    let result = run.results.iter().find(|job| job.id == id);
    let name = match &args.service {
        Some(service) => log::service_log(id, service),
        // A job whose image did not build has the build's log.
        None => result.and_then(|job| job.log.clone()).unwrap_or_else(|| log::job_log(id)),
    };
    let path = run.folder.join(name);
    let more_may_come = || args.follow && past.is_running(&run.info.run, id);
    let pause = || std::thread::sleep(Duration::from_millis(200));
    while !path.exists() && more_may_come() {
        pause();
    }
    if !path.exists() {
        let logs = result.iter().flat_map(|job| &job.service_logs);
        let services: Vec<_> = logs.filter_map(|log| log.rsplit_once('@')?.1.strip_suffix(".log")).collect();
        let hint = match result.and_then(|job| job.reason.as_ref()) {
            _ if !services.is_empty() => format!("its services are: {}", services.join(", ")),
            Some(reason) if args.service.is_none() => format!("it did not run: {reason}"),
            _ => format!("it would be {}", path.display()),
        };
        bail!(UsageError::new(format!("run {} has no such log of {id}", run.info.run)).hint(hint));
    }

    let mut file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let (mut screen, mut buffer) = (Screen::new(), vec![0; 64 * 1024]);
    // Asked before the read, so that the last bytes are not missed.
    let mut waiting = more_may_come();
    loop {
        match file.read(&mut buffer)? {
            0 if waiting => {
                pause();
                waiting = more_may_come();
            }
            0 => return screen.show(&[], true),
            length => screen.show(&buffer[..length], false)?,
        }
    }
}

/// A pipe or a file gets the log's very bytes. A terminal or a CI console gets text that cannot steer it.
struct Screen {
    margin: Option<&'static str>,
    lines: Lines,
}

impl Screen {
    fn new() -> Self {
        let in_workflow = std::env::var_os("GITHUB_ACTIONS").is_some();
        let margin = if in_workflow { Some("| ") } else { io::stdout().is_terminal().then_some("") };
        Self { margin, lines: Lines::default() }
    }

    fn show(&mut self, bytes: &[u8], is_last: bool) -> Result<()> {
        let mut safe = String::new();
        let shown = match self.margin {
            None => bytes,
            Some(margin) => {
                let mut add = |line: &[u8]| {
                    safe += &format!("{margin}{}\n", text::line(&String::from_utf8_lossy(line)))
                };
                self.lines.push(bytes, &mut add);
                if is_last {
                    self.lines.finish(&mut add);
                }
                safe.as_bytes()
            }
        };
        let mut out = io::stdout().lock();
        out.write_all(shown).and_then(|()| out.flush()).context("cannot write to stdout")
    }
}
