//! One pod, as a runner holds it. Everything reaches it by execs, and each outlasts a cut connection.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::api::LogParams;
use ringwall_base::error::{Cause, Failure};
use ringwall_base::state::{SandboxFolder, random_id, read_if_present};
use ringwall_ferry::{Ferry, NearFolder, NewFile};
use ringwall_protocol::pod::{self, ProxyReport, order};
use ringwall_sandbox::engine::{Fault, Stdio, Streams};
use ringwall_sandbox::paths::PROXY;
use ringwall_sandbox::waiting::Wait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::io::SyncIoBridge;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cluster::{Cluster, Cut, PAUSE, fault_of};
use crate::exec::{self, Remote};
use crate::job::KEEPER;
use crate::record::Record;
use crate::status::{self, PodStatus};

/// An order or a piece of the log that has not crossed in this time shows a connection that has died in
/// silence.
const ORDER_TIME: Duration = Duration::from_secs(45);

/// A shorter silence is not worth a message.
const NOTICEABLE: Duration = Duration::from_secs(3);

/// A lease is renewed this often in the time that it gives the network, and at least once a minute.
const RENEWALS: u32 = 5;
const LONGEST_RENEWAL: Duration = Duration::from_secs(60);

/// This much of a container's log is enough to see why it ended.
const LAST_LINES: i64 = 40;

pub(crate) struct Pod {
    pub(crate) cluster: Cluster,
    pub(crate) record: Record,
    name: String,
    status: OnceLock<watch::Receiver<PodStatus>>,
    /// Cancelling this ends every present connection to the pod.
    connections: Mutex<CancellationToken>,
    /// The files have a ferry of their own, so that a large crossing holds up no renewal of the lease.
    for_orders: Lane,
    for_files: Lane,
    leasing: OnceLock<()>,
    /// The runner that made the pod holds this.
    _lock: Option<File>,
}

/// Holds a ferry while it is idle.
pub(crate) struct Lane {
    container: &'static str,
    /// A crossing may take this long.
    limit: Duration,
    idle: tokio::sync::Mutex<Option<(Ferry, DropGuard)>>,
}

impl Lane {
    pub(crate) fn new(container: &'static str) -> Lane {
        Lane { container, limit: Duration::MAX, idle: Default::default() }
    }
}

impl Pod {
    /// `made` has the pod's status and its record's lock, if this runner has just made it.
    pub(crate) fn new(
        cluster: Cluster,
        record: Record,
        name: String,
        made: Option<(watch::Receiver<PodStatus>, File)>,
    ) -> Pod {
        let (status, lock) = made.unzip();
        Pod {
            cluster,
            record,
            name,
            status: status.map(OnceLock::from).unwrap_or_default(),
            connections: Mutex::default(),
            for_orders: Lane { limit: ORDER_TIME, ..Lane::new(KEEPER) },
            for_files: Lane::new(KEEPER),
            leasing: OnceLock::new(),
            _lock: lock,
        }
    }

    pub(crate) fn status(&self) -> watch::Receiver<PodStatus> {
        let follow =
            || status::follow(self.cluster.clone(), &self.record.job, Some(self.name.clone()));
        self.status.get_or_init(follow).clone()
    }

    /// Gives the status. If it has not been followed so far, this asks for it, and so fails if the
    /// cluster does not answer.
    pub(crate) async fn current_status(&self) -> Result<PodStatus> {
        if let Some(status) = self.status.get() {
            return Ok(status.borrow().clone());
        }
        let pods = self.cluster.api::<ApiPod>();
        let found = self.cluster.repeating(|| pods.get_opt(&self.name)).await?;
        Ok(found.as_ref().map(PodStatus::of).unwrap_or_default())
    }

    /// Waits until `find` gives something. It is asked again each second, since a deletion has a deadline.
    pub(crate) async fn until<T>(&self, mut find: impl FnMut(&PodStatus) -> Option<T>) -> T {
        let mut status = self.status();
        loop {
            if let Some(found) = find(&status.borrow_and_update()) {
                return found;
            }
            let _ = timeout(PAUSE, status.changed()).await;
        }
    }

    /// Does `work`, unless `container` is lost first.
    pub(crate) async fn while_there<T>(
        &self,
        container: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.until(|status| status.loss_of(container)) => bail!(lost(&reason)),
            done = work => done,
        }
    }

    /// Starts a process, with one try.
    pub(crate) async fn exec(
        &self,
        container: &str,
        command: Vec<String>,
        stdio: Stdio,
    ) -> Result<(Remote, Streams)> {
        self.exec_until(container, command, stdio, self.new_connection()).await
    }

    /// Returns once the pod answers, however long its node or the API server is away.
    pub(crate) async fn reach(&self) -> Result<()> {
        self.put(pod::ORDERS, Vec::new()).await
    }

    pub(crate) async fn order(&self, name: &str, text: &str) -> Result<()> {
        self.put(pod::ORDERS, vec![readable(name, text)]).await
    }

    pub(crate) async fn put(&self, folder: &'static str, files: Vec<NewFile>) -> Result<()> {
        self.cross(&self.for_orders, move |ferry| ferry.put(folder, &files)).await
    }

    /// Renews the lease from now on, for as long as this value lives.
    pub(crate) fn hold_lease(self: &Arc<Self>) {
        let pod = Arc::downgrade(self);
        let pause = Duration::from_secs(self.record.lease.network_seconds) / RENEWALS;
        let renewing = async move {
            while let Some(pod) = pod.upgrade() {
                // Whoever else uses the pod meets the same failure, and reports it.
                let _ = async { pod.put(pod::ORDERS, vec![pod.renewal()?]).await }.await;
                drop(pod);
                sleep(pause.min(LONGEST_RENEWAL)).await;
            }
        };
        self.leasing.get_or_init(|| drop(tokio::spawn(renewing)));
    }

    pub(crate) fn renewal(&self) -> Result<NewFile> {
        Ok(readable(order::LEASE, &self.record.lease.renewal(&random_id()?)))
    }

    pub(crate) async fn fetch_log(&self, sandbox: &SandboxFolder) -> Result<()> {
        let near =
            NearFolder { name: pod::STATE.into(), ..self.record.near(&sandbox.proxy_folder())? };
        self.cross(&self.for_orders, move |ferry| ferry.fetch_log(&near)).await
    }

    pub(crate) async fn fetch_report(&self) -> Result<ProxyReport> {
        let folder = self.record.folder()?.join(pod::STATE);
        std::fs::create_dir_all(&folder)?;
        let near = NearFolder { name: pod::STATE.into(), ..self.record.near(&folder)? };
        self.cross(&self.for_orders, move |ferry| ferry.fetch(&near, pod::REPORT_FILE.as_ref()))
            .await?;
        Ok(ProxyReport::read(&read_if_present(&folder.join(pod::REPORT_FILE))?.unwrap_or_default()))
    }

    /// Does `work` with the ferry that is for the shares.
    pub(crate) async fn cross_with_files<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Ferry) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.cross(&self.for_files, work).await
    }

    /// Does `work` with a ferry, and does it again after each cut, until the lane's container is lost.
    pub(crate) async fn cross<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl Fn(&mut Ferry) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (began, mut wait) = (Instant::now(), Wait::default());
        let crossing = async {
            loop {
                match self.cross_once(lane, work.clone()).await {
                    Err(error) if fault_of(&error) == Some(Fault::Cut) => {
                        self.cluster.bear(error, began)?
                    }
                    // A pod that has just gone is refused a moment before its status says so.
                    Err(error)
                        if fault_of(&error).is_some() && began.elapsed() < NOTICEABLE * 5 => {}
                    done => return done,
                }
                if began.elapsed() > NOTICEABLE {
                    wait.tell("its pod to answer")?;
                }
                sleep(began.elapsed().clamp(pod::POLL, PAUSE * 2)).await;
            }
        };
        self.while_there(lane.container, crossing).await
    }

    pub(crate) async fn last_lines(&self, container: &str) -> Result<String> {
        let parameters = LogParams {
            container: Some(container.to_owned()),
            tail_lines: Some(LAST_LINES),
            ..LogParams::default()
        };
        let pods = self.cluster.api::<ApiPod>();
        let lines = self.cluster.call(pods.logs(&self.name, &parameters)).await;
        Ok(lines
            .with_context(|| format!("cannot read the log of {container}"))?
            .trim_end()
            .to_owned())
    }

    async fn cross_once<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce(&mut Ferry) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut idle = lane.idle.lock().await;
        let (mut ferry, connection) = match idle.take() {
            Some(running) => running,
            None => {
                let connection = self.new_connection();
                let command = [PROXY, "pod", "ferry"].map(str::to_owned).into();
                let started =
                    self.exec_until(lane.container, command, Stdio::Pipes, connection.clone());
                let (input, output) = tokio::io::split(started.await?.1.into_pipe());
                (
                    Ferry::new(SyncIoBridge::new(input), SyncIoBridge::new(output)),
                    connection.drop_guard(),
                )
            }
        };
        // If this is given up, `connection` is dropped, and that ends the thread.
        let thread = tokio::task::spawn_blocking(move || (work(&mut ferry), ferry));
        let Ok(ended) = timeout(lane.limit, thread).await else {
            self.hang_up();
            self.cluster.silence.notify_waiters();
            bail!(Cut);
        };
        match ended? {
            (Err(error), _) if error.kind() == ErrorKind::ConnectionAborted => bail!(Cut),
            (done, ferry) => {
                *idle = done.is_ok().then_some((ferry, connection));
                Ok(done?)
            }
        }
    }

    async fn exec_until(
        &self,
        container: &str,
        command: Vec<String>,
        stdio: Stdio,
        cut: CancellationToken,
    ) -> Result<(Remote, Streams)> {
        exec::start(&self.cluster, (&self.name, container), command, stdio, cut).await
    }

    fn new_connection(&self) -> CancellationToken {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner).child_token()
    }

    /// Ends every present connection, as when the pod's node no longer answers.
    pub(crate) fn hang_up(&self) {
        std::mem::take(&mut *self.connections.lock().unwrap_or_else(PoisonError::into_inner))
            .cancel();
    }
}

impl std::fmt::Debug for Pod {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

pub(crate) fn lost(reason: &str) -> Failure {
    Failure::system(format!("the sandbox was ended from outside: {reason}")).because(Cause::Killed)
}

pub(crate) fn readable(path: &str, text: &str) -> NewFile {
    NewFile { path: path.to_owned(), mode: 0o444, contents: Some(text.into()) }
}
