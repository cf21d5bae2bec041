//! A pod's container, as an attempt sees it. Its first process only waits; all else is an `exec`.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use shell_words::quote;
use tokio::sync::{OnceCell, watch};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tokio_util::task::AbortOnDropHandle;

use super::loss::{Losses, WatchedPod};
use super::trailer::Trailer;
use crate::clock;
use crate::cluster::{self, Frame, Pod, Resizer};
use crate::engine::Stdio;
use crate::error::JobError;
use crate::image::Images;
use crate::worker::container::{Container, Exec, Process};
use crate::worker::lend::{self, BUSYBOX};
use crate::worker::{inside, launch};

/// For a step of ocdock's own that takes a moment.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
/// How a script says that there is nothing to download.
const NO_SUCH_PATH: i64 = 44;
/// A reader that has all the entries leaves only an archive's padding.
const MOST_PADDING: u64 = 64 << 10;
/// Ends all but the first process, and prints how many the kernel killed for want of memory, by either cgroup version.
const END: &str = "kill -KILL -1; cd /sys/fs/cgroup; \
                   /.ocdock-bin/grep -hs '^oom_kill ' memory.events memory/memory.oom_control; echo ended";

pub struct PodContainer {
    watched: Arc<WatchedPod>,
    _watching: AbortOnDropHandle<()>,
    shell: &'static str,
    /// The first process's streams. It wipes the logins and ends when these are dropped.
    first_process: Mutex<Option<Stdio>>,
    command: OnceLock<Box<dyn Exec>>,
    /// Once its processes have been ended, whether one had run out of memory.
    ended: OnceCell<bool>,
}

impl PodContainer {
    pub fn new(pod: Pod, shell: &'static str, losses: Losses) -> Self {
        let watched = Arc::new(WatchedPod::new(pod, losses));
        let watching = watched.clone();
        let _watching = AbortOnDropHandle::new(tokio::spawn(async move { watching.watch().await }));
        let (first_process, command, ended) = Default::default();
        Self { watched, _watching, shell, first_process, command, ended }
    }

    pub fn pod(&self) -> &Pod {
        &self.watched.pod
    }

    /// From now on the container ends when ocdock does.
    pub async fn attach(&self) -> Result<()> {
        let cluster::Process { input, output, .. } = self.explained(self.pod().attach()).await?;
        let output = output.map_ok(|frame| if let Frame::Output(chunk) = frame { Some(chunk) } else { None });
        let output = output.try_take_while(|it| ready(Ok(it.is_some()))).try_filter_map(|it| ready(Ok(it)));
        *self.first_process.lock().expect("no holder panics") = Some(Stdio { input, output: output.boxed() });
        Ok(())
    }

    /// Hands the attached first process its settings, which must name no command.
    pub async fn boot(&self, settings: &str) -> Result<()> {
        let stdio =
            self.first_process.lock().expect("no holder panics").take().context("it is not attached")?;
        match in_time(launch::boot(stdio, settings)).await {
            Ok(stdio) => *self.first_process.lock().expect("no holder panics") = Some(stdio),
            // The script has said what is wrong.
            Err(error) if error.downcast_ref::<JobError>().is_some_and(|it| !it.tail.is_empty()) => {
                bail!(error)
            }
            Err(error) => return Err(self.watched.explain(error).await),
        }
        Ok(())
    }

    /// The process that [`Container::wait`] waits for.
    pub fn set_command(&self, command: Box<dyn Exec>) {
        self.command.get_or_init(|| command);
    }

    /// Runs a script of ocdock's own under busybox. Returns its status and its last line.
    pub async fn run(&self, script: String) -> Result<(i64, String)> {
        let mut last_line = String::new();
        let code = inside::finish(inside::send(self, lend::SHELL, script).await?, &mut last_line).await?;
        Ok((code, last_line))
    }

    async fn explained<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match work.await {
            Err(error) => Err(self.watched.explain(error).await),
            done => done,
        }
    }

    /// That this is answered also shows that the pod has outlived its job.
    async fn end(&self) -> Result<bool> {
        let ask = async {
            let command = [lend::SHELL, "-c", END].map(str::to_owned);
            let (mut output, mut answer) = (self.pod().exec(&command, None).await?.output, String::new());
            while !answer.ends_with("ended\n") {
                match output.try_next().await? {
                    Some(Frame::Output(chunk)) if chunk.is_stderr => {}
                    Some(Frame::Output(chunk)) => answer += &String::from_utf8_lossy(&chunk.bytes),
                    _ => bail!("its pod ended before its job did"),
                }
            }
            Ok(answer.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0")))
        };
        let ended = self.ended.get_or_try_init(|| self.explained(in_time(ask))).await;
        if self.watched.was_killed_for_memory() { Ok(true) } else { ended.copied() }
    }

    async fn unpack(&self, write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static) -> Result<()> {
        let script = format!("exec {BUSYBOX} tar -x -p -C /");
        let (exec, Stdio { input, output }) = inside::send(self, lend::SHELL, script).await?;
        let mut input = BufWriter::with_capacity(64 << 10, SyncIoBridge::new(input));
        let writing = spawn_blocking(move || write(&mut input).and_then(|()| Ok(input.flush()?)));
        let mut complaint = String::new();
        let code =
            inside::finish((exec, Stdio { input: Box::pin(tokio::io::sink()), output }), &mut complaint);
        let (code, written) = (code.await?, writing.await?);
        match written {
            // The writer's own failure explains more than the short archive that it causes.
            Err(error) if code == 0 || !error.is::<io::Error>() => Err(error),
            _ if code == 0 => Ok(()),
            _ => bail!("cannot copy files into a pod: {complaint}"),
        }
    }

    async fn pack<T: Send + 'static>(
        &self,
        path: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (exec, Stdio { output, .. }) = inside::send(self, lend::SHELL, archive_script(path)).await?;
        let (complaints, first_complaint) = watch::channel(String::new());
        let mut archive = output.try_filter_map(move |chunk| {
            if chunk.is_stderr && complaints.borrow().is_empty() {
                complaints.send_replace(String::from_utf8_lossy(&chunk.bytes).lines().take(1).collect());
            }
            ready(Ok((!chunk.is_stderr).then_some(chunk.bytes)))
        });
        let failure = || anyhow!("cannot copy {path} out of a pod: {}", *first_complaint.borrow());
        let Some(first) = archive.try_next().await? else {
            return if exec.wait().await? == NO_SUCH_PATH { Ok(None) } else { Err(failure()) };
        };
        let archive = stream::iter([Ok(first)]).chain(archive.map_err(io::Error::other));
        let mut reader = SyncIoBridge::new(StreamReader::new(archive));
        let reading = spawn_blocking(move || {
            let value = read(&mut reader)?;
            anyhow::Ok((value, io::copy(&mut reader.take(MOST_PADDING), &mut io::sink())? < MOST_PADDING))
        });
        let (value, has_read_all) = reading.await??;
        ensure!(!has_read_all || exec.wait().await? == 0, failure());
        Ok(Some(value))
    }
}

impl Container for PodContainer {
    fn exec(&self, command: Vec<String>, terminal: Option<(u16, u16)>) -> BoxFuture<'_, Result<Process>> {
        Box::pin(async move {
            let trailer = Trailer::random();
            let command = trailer.after(self.shell, command);
            let cluster::Process { input, output, resizer } =
                self.explained(self.pod().exec(&command, terminal)).await?;
            let ((found, code), watched) = (watch::channel(None), self.watched.clone());
            let output = trailer.strip(output, terminal.is_some(), found).or_else(move |error| {
                let watched = watched.clone();
                async move { Err(watched.explain(error).await) }
            });
            Ok((
                Box::new(PodExec { resizer, code }) as Box<dyn Exec>,
                Stdio { input, output: output.boxed() },
            ))
        })
    }

    /// The files are the user's, unless that is root.
    fn upload(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> BoxFuture<'_, Result<()>> {
        self.unpack(write).boxed()
    }

    /// The files of a container that was killed as a whole are gone.
    fn download<'a, T: Send + 'static>(
        &'a self,
        path: &'a str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'a, Result<Option<T>>> {
        let packed = self.pack(path, read);
        packed.map(|packed| if self.watched.was_killed_for_memory() { Ok(None) } else { packed }).boxed()
    }

    /// Its image has it.
    fn lend_busybox<'a>(&'a self, _: &'a Images) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
    }

    fn wait(&self) -> BoxFuture<'_, Result<i64>> {
        Box::pin(async { self.command.get().context("the container has no command")?.wait().await })
    }

    fn kill(&self) -> BoxFuture<'_, Result<()>> {
        self.end().map(|ended| ended.map(drop)).boxed()
    }

    fn ran_out_of_memory(&self) -> BoxFuture<'_, Result<bool>> {
        self.end().boxed()
    }
}

struct PodExec {
    resizer: Resizer,
    code: watch::Receiver<Option<i64>>,
}

impl Exec for PodExec {
    fn resize(&self, columns_and_rows: (u16, u16)) -> BoxFuture<'_, ()> {
        self.resizer.resize(columns_and_rows);
        ready(()).boxed()
    }

    fn wait(&self) -> BoxFuture<'_, Result<i64>> {
        let mut code = self.code.clone();
        Box::pin(async move {
            let found = code.wait_for(Option::is_some).await.ok().and_then(|code| *code);
            found.context("the connection to its pod broke")
        })
    }
}

/// Prints a tar of `path`, whose top entry bears its name.
fn archive_script(path: &str) -> String {
    let Some((folder, name)) = Path::new(path).parent().zip(Path::new(path).file_name()) else {
        // The kernel's files lie about their size, which would break the archive.
        let names = format!("{BUSYBOX} find . -mindepth 1 -maxdepth 1 ! -name proc ! -name sys ! -name dev");
        return format!("cd / && exec {names} -exec {BUSYBOX} tar -c {{}} +");
    };
    let [path, folder, name] = [path.as_ref(), folder.as_os_str(), name].map(|it| it.to_string_lossy());
    let [path, folder, name] = [&path, &folder, &name].map(|it| quote(it));
    format!(
        "[ -e {path} ] || [ -L {path} ] || exit {NO_SUCH_PATH}; exec {BUSYBOX} tar -c -C {folder} -- {name}"
    )
}

async fn in_time<T>(step: impl Future<Output = Result<T>>) -> Result<T> {
    clock::timeout(ANSWER_WITHIN, step).await.context("its pod does not answer")?
}
