//! The pods of one attempt: what each asks of the cluster, and how a container is started in it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{BoxFuture, OptionFuture, ready};
use futures::{FutureExt, StreamExt, stream};
use shell_words::quote;
use tokio::task::JoinSet;

use super::KubernetesWorker;
use super::container::PodContainer;
use super::loss::{Loss, Losses};
use super::placing::{Reservation, RunningPods};
use crate::cluster::{Claim, MemoryFolder, PodSpec};
use crate::engine::{Owner, Stdio};
use crate::plan::{self, Job};
use crate::worker::container::Container;
use crate::worker::forward::{Forward, JOB};
use crate::worker::inside::{Inside, WITHOUT_INPUT};
use crate::worker::launch::{Filled, Launch, Started};
use crate::worker::launcher::Launcher;
use crate::worker::logins::{HOST_AUTH, LoginFolder};
use crate::worker::prepared::{JobContainers, PreparedContainer};
use crate::worker::upload::Upload;
use crate::worker::{Inspect, boot, lend};

/// A kubelet always sets these. Programs that see them act otherwise than on an engine.
const API_VARIABLES: [&str; 8] = [
    "KUBERNETES_PORT",
    "KUBERNETES_PORT_443_TCP",
    "KUBERNETES_PORT_443_TCP_ADDR",
    "KUBERNETES_PORT_443_TCP_PORT",
    "KUBERNETES_PORT_443_TCP_PROTO",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_SERVICE_PORT_HTTPS",
];
const HOSTS_FILE: &str = "/etc/hosts";
/// What a job that states no `cores` asks for. Jobs wait a lot, so two share a CPU.
const DEFAULT_CPUS: f64 = 0.5;
/// A job waits for room for as long as its `timeout`, within these.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const MOST_PATIENCE: Duration = Duration::from_secs(600);

pub struct PodLauncher<'a> {
    worker: &'a KubernetesWorker,
    /// In the order of [`Job::containers`], until they are filled.
    waiting: Mutex<Vec<Option<PodContainer>>>,
    /// The lines for each pod's `/etc/hosts`. Names need no Service or DNS, and are this attempt's alone.
    hosts: Option<String>,
    pub losses: Losses,
    _reservation: Reservation,
}

impl<'a> PodLauncher<'a> {
    /// Starts all the pods at once, so that each knows the others' addresses. They idle until their turn.
    pub async fn new(
        worker: &'a KubernetesWorker,
        prepared: &JobContainers,
        earlier: &[Loss],
    ) -> Result<Self> {
        let (job, context) = (&prepared.job, worker.context());
        let (has_services, is_closed) = (!job.services.is_empty(), context.isolates(job));
        let group = (has_services || is_closed).then(|| worker.cluster.create_group(is_closed));
        let group = OptionFuture::from(group).await.transpose()?;
        let names = Vec::from_iter([JOB].into_iter().chain(job.services.iter().map(|it| it.name.as_str())));
        let (mut specs, mut shells) = (Vec::new(), Vec::new());
        for ((name, planned), prepared) in names.iter().zip(job.containers()).zip(&prepared.resources) {
            let shell = lend::shell(!worker.images().has_shell(&prepared.base.details).await?);
            let (Owner { uid, gid }, from_root) =
                (prepared.account.owner, from_root(worker, prepared, has_services));
            let owner = format!("{uid}:{gid}");
            let chown = [lend::BUSYBOX, "chown", &owner].into_iter().chain(from_root.iter().copied());
            specs.push(PodSpec {
                purpose: if *name == JOB { job.id.clone() } else { format!("{} {name}", job.id) },
                as_root: (!from_root.is_empty()).then(|| chown.map(str::to_owned).collect()),
                in_memory: memory_folders(planned),
                claim: claim(worker, prepared),
                memory: planned.memory,
                cpus: planned.cpus,
                requested_cpus: requested_cpus(job, planned, *name == JOB),
                group: group.clone(),
                nodes_to_avoid: earlier.iter().filter_map(|loss| loss.node.clone()).collect(),
                ..idle_pod(worker, prepared, shell)
            });
            shells.push(shell);
        }
        let RunningPods { pods, reservation } = worker.placer.place(&specs, patience(job)).await?;
        let lines = pods.iter().zip(&names).map(|((_, address), name)| format!("{address} {name}\n"));
        let (hosts, losses) = (has_services.then(|| lines.collect()), Losses::default());
        let containers = (pods.into_iter().zip(shells))
            .map(|((pod, _), shell)| Some(PodContainer::new(pod, shell, losses.clone())));
        Ok(Self {
            worker,
            waiting: Mutex::new(containers.collect()),
            hosts,
            losses,
            _reservation: reservation,
        })
    }

    async fn fill_pod(&self, launch: &Launch<'_>) -> Result<Filled<PodContainer>> {
        let container = self.waiting.lock().expect("no holder panics")[launch.position].take();
        let container = container.context("a pod serves only once")?;
        container.attach().await?;
        let context = self.worker.context();
        let from_root = from_root(self.worker, launch.prepared, self.hosts.is_some());
        take_over(&container, &from_root, self.hosts.as_deref()).await?;
        let login_folder = launch.write_logins(context)?;
        let mut upload = Upload::empty(launch.prepared.account.owner);
        upload.pack_files = launch.pack_files(context)?;
        upload.logins = login_folder.as_ref().map(LoginFolder::path);
        if !upload.is_empty() {
            container.upload(move |out| upload.write_tar(out)).await?;
        }
        let idle = Launch { idle: true, hidden_variables: &API_VARIABLES, ..launch.clone() };
        let settings = idle.settings(&context.proxies, BTreeMap::new(), login_folder.is_some());
        Ok(Filled { container, settings, login_folder: None })
    }
}

impl Launcher<PodContainer> for PodLauncher<'_> {
    fn fill<'a>(&'a self, launch: &'a Launch<'_>) -> BoxFuture<'a, Result<Filled<PodContainer>>> {
        self.fill_pod(launch).boxed()
    }

    fn start<'a>(
        &'a self,
        launch: &'a Launch<'_>,
        Filled { container, settings, .. }: Filled<PodContainer>,
    ) -> BoxFuture<'a, Result<Started<PodContainer>>> {
        Box::pin(async move {
            container.boot(&settings).await?;
            let inside = Inside { container: Arc::new(container), shell: launch.shell() };
            if launch.idle {
                let stdio = Stdio { input: Box::pin(tokio::io::sink()), output: stream::pending().boxed() };
                return Ok(Started { inside, stdio, login_folder: None });
            }
            let (command, stdio) = inside.exec(WITHOUT_INPUT, &launch.prepared.command, None).await?;
            inside.container.set_command(command);
            Ok(Started { inside, stdio, login_folder: None })
        })
    }

    fn forward(
        &self,
        container: Arc<PodContainer>,
        forwards: Vec<Forward>,
    ) -> BoxFuture<'_, Result<JoinSet<()>>> {
        let mut tasks = JoinSet::new();
        for forward in forwards {
            let container = container.clone();
            tasks.spawn(forward.serve(self.worker.context().events.clone(), move |stream, port| {
                let container = container.clone();
                async move { container.pod().dial(stream, port).await }
            }));
        }
        ready(Ok(tasks)).boxed()
    }
}

/// A pod of that image that asks for nothing, and waits for its settings.
pub fn idle_pod(worker: &KubernetesWorker, prepared: &PreparedContainer, shell: &str) -> PodSpec {
    PodSpec {
        image: prepared.image.clone(),
        platform: prepared.base.details.platform.clone(),
        pull_secret: worker.registry.pull_secret.clone(),
        user: prepared.account.owner,
        command: [shell, "-c", boot::SCRIPT].map(str::to_owned).to_vec(),
        ..Default::default()
    }
}

pub fn patience(job: &Job) -> Duration {
    job.timeout.clamp(LEAST_PATIENCE, MOST_PATIENCE)
}

/// `cores` is for the job with its services, so the job's own pod asks for them all. A request may not
/// exceed the limit.
fn requested_cpus(job: &Job, planned: &plan::Container, is_main: bool) -> f64 {
    let wanted = if is_main { job.cores.unwrap_or(DEFAULT_CPUS) } else { 0.0 };
    wanted.min(planned.cpus.unwrap_or(f64::INFINITY))
}

fn memory_folders(planned: &plan::Container) -> Vec<MemoryFolder> {
    let folder = |target: &str, size| MemoryFolder { target: target.to_owned(), size };
    let logins = (!planned.auth.is_empty()).then(|| folder(HOST_AUTH, None));
    logins.into_iter().chain(planned.shm.map(|size| folder("/dev/shm", Some(size)))).collect()
}

fn claim(worker: &KubernetesWorker, prepared: &PreparedContainer) -> Option<Claim> {
    let name = worker.cache_claim.clone().filter(|_| !prepared.caches.is_empty())?;
    let folders = prepared.caches.iter().map(|cache| (cache.volume.clone(), cache.target.clone()));
    Some(Claim { name, folders: folders.collect() })
}

/// What the node makes as root, and the container's user has to write.
fn from_root<'a>(
    worker: &KubernetesWorker,
    prepared: &'a PreparedContainer,
    has_services: bool,
) -> Vec<&'a str> {
    let caches = prepared.caches.iter().filter(|_| worker.cache_claim.is_some()).map(|it| it.target.as_str());
    caches.chain(has_services.then_some(HOSTS_FILE)).filter(|_| prepared.account.owner.uid != 0).collect()
}

/// Waits a moment for the container that gives `from_root` to the user, then adds the lines of `hosts`.
async fn take_over(container: &PodContainer, from_root: &[&str], hosts: Option<&str>) -> Result<()> {
    let waits = from_root.iter().map(|path| {
        let (path, sleep) = (quote(path), format!("{} sleep 1", lend::BUSYBOX));
        let give_up = format!("{{ echo {path} stays read-only; exit 1; }}");
        format!("tries=0; until [ -w {path} ]; do [ $((tries += 1)) -le 30 ] || {give_up}; {sleep}; done")
    });
    let steps =
        Vec::from_iter(waits.chain(hosts.map(|it| format!("printf %s {} >>{HOSTS_FILE}", quote(it)))));
    if !steps.is_empty() {
        let (code, complaint) = container.run(steps.join("; ")).await?;
        ensure!(code == 0, "cannot set up its pod: {complaint}");
    }
    Ok(())
}
