//! Turns a sandbox's description into a pod, and starts what runs there, in order.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use ringwall_base::state::write_whole;
use ringwall_ferry::NewFile;
use ringwall_protocol::pod::{self, order};
use ringwall_sandbox::engine::{Access, Description, Exec, Limits, Share, Stdio, Streams, utf8};
use ringwall_sandbox::secrets::Secrets;
use ringwall_sandbox::services::copies::{self, CopyPlan, READY_WITHIN, WantedCopy};
use ringwall_sandbox::{etc, failed_proof};
use tokio::time::timeout;

use crate::exec::attended;
use crate::instance::{PodInstance, bridge};
use crate::job::{AGENT, CellContainer};
use crate::launch::Launch;
use crate::pod::{Pod, readable};
use crate::record::{Record, mark_as_pod, name_of_copy};
use crate::{Kubernetes, job_of};

pub(crate) const USER: (u32, u32) = (pod::USER, pod::USER);

/// A proof's table has room here for many thousand hosts.
const MAX_PROOF_BYTES: usize = 32 << 20;

impl Kubernetes {
    pub(crate) async fn start_sandbox(
        &self,
        sandbox: &Description,
        secrets: &Secrets,
    ) -> Result<(PodInstance, Streams)> {
        let Description { folder, policy, options, shares, stdio, .. } = sandbox;
        mark_as_pod(folder)?;
        write_whole(&folder.policy_path(), policy.text())?;
        let place = self.cluster().await?.place;
        let record = Record::new(
            job_of(folder.id()),
            place,
            sandbox.labels.clone(),
            self.lease()?,
            &sandbox.image,
            shares,
        );
        let mut launch = Launch::new(record, shares);
        let wanted = WantedCopy::all(policy.policy())?;
        self.add_agent(&mut launch, sandbox).await?;
        for (index, copy) in wanted.iter().enumerate() {
            self.add_copy(&mut launch, sandbox, copy_name(index), copy).await?;
        }

        let folders = ["policy", pod::SECRETS].map(|name| new_folder(name, 0o700));
        let private = [folders.into(), vec![policy_file(policy.text())], secret_files(secrets)];
        launch.files.push((pod::PRIVATE.to_owned(), private.concat()));
        let arguments =
            format!("--metrics={}\n--log-format={}", options.metrics, options.log_format);
        let mut orders = vec![readable(order::PROXY, &arguments)];
        orders.extend(wanted.is_empty().then(|| readable(order::START_AGENT, "")));
        launch.files.push((pod::ORDERS.to_owned(), orders));

        let pod = self.launch(launch).await?;
        self.keep(&pod);
        if !wanted.is_empty() {
            prove_cell(&pod).await?;
            pod.order(order::START_COPIES, "").await?;
            let all = wanted.iter().enumerate();
            try_join_all(all.map(|(index, copy)| await_copy(&pod, copy_name(index), copy))).await?;
            pod.order(order::START_AGENT, "").await?;
        }
        if *stdio == Stdio::Logged {
            return Ok((PodInstance::new(pod, folder, None), Streams::empty()));
        }
        // The container's own streams would go to the node's logs, so a person's session is an exec.
        let command = attended(sandbox.init_arguments.clone(), &BTreeMap::new());
        let (session, streams) = pod.exec(AGENT, command, *stdio).await?;
        Ok((PodInstance::new(pod, folder, Some(session)), streams))
    }

    async fn add_agent(&self, launch: &mut Launch, sandbox: &Description) -> Result<()> {
        let mut arguments = Vec::new();
        if sandbox.stdio == Stdio::Logged {
            arguments.push(format!("--after={}", order::START_AGENT));
            // An init that only waits would be no first process, and a script's `kill -1` would end it.
            match sandbox.init_arguments == ["wait"] {
                true => arguments.extend(["--stay", "--", "prove"].map(str::to_owned)),
                false => arguments
                    .extend(["--".to_owned()].into_iter().chain(sandbox.init_arguments.clone())),
            }
        }
        let mut agent = CellContainer {
            arguments,
            env: sandbox.env.clone(),
            working_dir: Some(sandbox.working_dir.clone()),
            ..launch.container(AGENT, &sandbox.image, limits(sandbox), &sandbox.shares)?
        };
        self.add_names(launch, &mut agent, sandbox).await?;
        launch.cell.push(agent);
        Ok(())
    }

    async fn add_copy(
        &self,
        launch: &mut Launch,
        sandbox: &Description,
        name: String,
        WantedCopy { service, .. }: &WantedCopy,
    ) -> Result<()> {
        let (image, config) = self.image_of_copy(service).await?;
        let accounts = self.file_of(&image, etc::PASSWD).await?.unwrap_or_default();
        let plan = CopyPlan::of(
            service,
            &config,
            &String::from_utf8_lossy(&accounts),
            USER,
            &sandbox.shares,
        );
        let first = [&format!("--after={}", order::START_COPIES), "--", "confine", "--"];
        let mapped = |id: u32| if id > u16::MAX.into() { pod::USER } else { id };
        let mut copy = CellContainer {
            arguments: first.map(str::to_owned).into_iter().chain(plan.command).collect(),
            env: plan.env,
            working_dir: service.working_dir.clone(),
            user: (mapped(plan.user.0), mapped(plan.user.1)),
            ..launch.container(&name, &image, limits(sandbox), &plan.shares)?
        };
        self.add_names(launch, &mut copy, sandbox).await?;
        for target in plan.scratch.into_iter().chain(["/dev/shm".to_owned()]) {
            launch.add_entry(&mut copy, &target, new_folder("", 0o777), Access::Write);
        }
        launch.cell.push(copy);
        Ok(())
    }

    /// Gives a container the agent's account, and the cell's own names. The pod's are the cluster's.
    async fn add_names(
        &self,
        launch: &mut Launch,
        container: &mut CellContainer,
        sandbox: &Description,
    ) -> Result<()> {
        let of_image = async |path| self.file_of(&container.image, path).await;
        let files = [
            (etc::PASSWD, etc::passwd(of_image(etc::PASSWD).await?, USER)),
            (etc::GROUP, etc::group(of_image(etc::GROUP).await?, pod::USER)),
            (etc::HOSTS, etc::hosts(&etc::loopback_names(sandbox.policy.policy()))),
            (etc::RESOLVER, etc::resolver()),
        ];
        for (target, text) in files {
            launch.add_entry(container, target, readable("", &text), Access::Read);
        }
        Ok(())
    }
}

impl Launch {
    pub(crate) fn new(record: Record, shares: &[Share]) -> Launch {
        let sources = shares.iter().map(|share| share.source.clone()).collect();
        Launch { record, cell: Vec::new(), sources, files: Vec::new() }
    }

    /// Describes a container that only stays open. Each of `shares` is, or is a part of, one of the pod's.
    pub(crate) fn container(
        &self,
        name: &str,
        image: &str,
        limits: Limits,
        shares: &[Share],
    ) -> Result<CellContainer> {
        let mut mounts = BTreeMap::new();
        for Share { source, target, access, .. } in shares {
            let mut holders = self.sources.iter().rev();
            let found =
                holders.find_map(|holder| Some((holder, source.strip_prefix(holder).ok()?)));
            let (holder, below) = found.context("a share is not among the pod's files")?;
            let path: std::path::PathBuf =
                Path::new(&name_of_copy(holder)).iter().chain(below).collect();
            mounts.insert(target.clone(), (utf8(&path)?.to_owned(), *access));
        }
        Ok(CellContainer {
            name: name.to_owned(),
            image: image.to_owned(),
            arguments: Vec::new(),
            env: BTreeMap::new(),
            working_dir: None,
            user: USER,
            limits,
            mounts,
        })
    }

    /// Mounts a file or an empty folder that only the pod has, unless the target has a mount.
    fn add_entry(
        &mut self,
        container: &mut CellContainer,
        target: &str,
        entry: NewFile,
        access: Access,
    ) {
        if !container.mounts.contains_key(target) {
            let name = name_of_copy(format!("{}:{target}", container.name).as_ref());
            container.mounts.insert(target.to_owned(), (name.clone(), access));
            self.files.push((name, vec![entry]));
        }
    }
}

pub(crate) fn policy_file(text: &str) -> NewFile {
    readable(pod::POLICY_FILE, text)
}

pub(crate) fn secret_files(secrets: &Secrets) -> Vec<NewFile> {
    let file = |(name, value)| NewFile {
        mode: 0o400,
        ..readable(&format!("{}/{name}", pod::SECRETS), value)
    };
    secrets.exposed().map(file).collect()
}

fn new_folder(path: &str, mode: u32) -> NewFile {
    NewFile { path: path.to_owned(), mode, contents: None }
}

fn copy_name(index: usize) -> String {
    format!("copy-{index}")
}

fn limits(sandbox: &Description) -> Limits {
    let settings = &sandbox.policy.policy().sandbox;
    Limits { memory: settings.memory, cpus: settings.cpus, pids: settings.pids }
}

/// Copies of services start before the agent, and no untrusted code starts before a proof.
async fn prove_cell(pod: &Pod) -> Result<()> {
    let command = attended(vec!["prove".to_owned()], &BTreeMap::new());
    let (prover, streams) = pod.exec(AGENT, command, Stdio::Logged).await?;
    let (stdout, stderr) = streams.output.collect(MAX_PROOF_BYTES).await?;
    if prover.wait().await? != 0 {
        bail!(failed_proof(&String::from_utf8_lossy(&[stdout, stderr].concat())));
    }
    Ok(())
}

async fn await_copy(pod: &Arc<Pod>, container: String, copy: &WantedCopy) -> Result<()> {
    let WantedCopy { name, ports, .. } = copy;
    let listening = async {
        let heard = copies::await_listeners(bridge(pod).await?, ports).await;
        heard.map_err(|_| anyhow::Error::from(crate::cluster::Cut))
    };
    let (fault, lacked_memory) = tokio::select! {
        ready = timeout(READY_WITHIN, listening) => match ready {
            Ok(listening) => return listening,
            Err(_) => (format!("did not listen on {ports:?} within {READY_WITHIN:?}"), false),
        },
        ended = pod.until(|status| status.ended.get(&container).cloned()) => {
            (format!("ended with code {} {}", ended.code, ended.message), ended.lacked_memory)
        }
    };
    let said = pod.last_lines(&container).await?;
    bail!(copies::failure(
        &format!("the copy of `{name}` {}", fault.trim_end()),
        &said,
        lacked_memory
    ))
}
