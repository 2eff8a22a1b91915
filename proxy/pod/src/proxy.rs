//! Runs the proxy for as long as the lease allows, and starts it again when it ends.

use std::net::IpAddr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::Result;
use ringwall_protocol::pod::{self, Orders, ProxyReport, Standing, order};
use rustix::process::{DumpableBehavior, Pid, Signal, kill_process, set_dumpable_behavior};
use signal_hook::consts::SIGTERM;
use tracing::warn;

use crate::{WALL_SOCKET, in_top};

/// This keeps a proxy that fails at once from being started in a tight loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// A proxy has this long to write out its last records.
const GRACE: Duration = Duration::from_secs(10);

/// The kubelet gives every container the API server's address in this variable.
const API_VARIABLE: &str = "KUBERNETES_SERVICE_HOST";

/// Returns with the container's exit code when the wall has ended, the lease is over, or `SIGTERM` comes.
pub(crate) fn look_after(mut wall: Child, node_addresses: &[IpAddr]) -> Result<u8> {
    // The proxy has this uid, and must not get at the process that can stop it.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let is_terminated = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, is_terminated.clone())?;
    let mut orders = Orders::at(in_top(pod::ORDERS));
    let mut proxy: Option<Child> = None;
    let (mut report, mut written) = (ProxyReport::default(), None);
    loop {
        let standing = orders.standing();
        let is_last = is_terminated.load(Ordering::Relaxed) || standing == Standing::Over;
        let code = wall.try_wait()?.map(code_of).or(is_last.then_some(0));
        report.is_over = code.is_some() || orders.has(order::END);
        let is_wanted = standing == Standing::Held && !report.is_over;
        match &mut proxy {
            Some(running) if is_wanted => {
                if let Some(status) = running.try_wait()? {
                    (proxy, report.exit) = (None, Some(code_of(status)));
                    write(report);
                    thread::sleep(RESTART_PAUSE);
                }
            }
            Some(running) => {
                let code = code_of(stop(running)?);
                proxy = None;
                if standing == Standing::Offline {
                    warn!("the runner has stayed away, so the sandbox has no network");
                    report.exit = Some(code);
                }
            }
            None if is_wanted => {
                let arguments = orders.read(order::PROXY);
                proxy = arguments.map(|arguments| start(&arguments, node_addresses)).transpose()?;
            }
            None => {}
        }
        if written.replace(report) != Some(report) {
            write(report);
        }
        match code {
            Some(code) => return Ok(code),
            None => thread::sleep(pod::POLL),
        }
    }
}

fn start(arguments: &str, node_addresses: &[IpAddr]) -> io::Result<Child> {
    let private = in_top(pod::PRIVATE);
    let mut proxy = Command::new(env::current_exe()?);
    proxy.args(["serve", "--socket", WALL_SOCKET, "--never", "gateway"]);
    proxy.arg("--policy").arg(private.join(pod::POLICY_FILE));
    proxy.arg("--secrets").arg(private.join(pod::SECRETS));
    proxy.arg("--control").arg(private.join(pod::CONTROL_SOCKET));
    proxy.arg("--state").arg(in_top(pod::STATE));
    let api_server = env::var(API_VARIABLE).ok().and_then(|address| address.parse::<IpAddr>().ok());
    for address in node_addresses.iter().chain(&api_server) {
        proxy.arg(format!("--never={address}"));
    }
    proxy.args(arguments.lines()).spawn()
}

fn stop(proxy: &mut Child) -> io::Result<ExitStatus> {
    kill_process(Pid::from_child(proxy), Signal::TERM)?;
    let asked = Instant::now();
    while proxy.try_wait()?.is_none() && asked.elapsed() < GRACE {
        thread::sleep(pod::POLL / 10);
    }
    proxy.kill()?;
    proxy.wait()
}

/// A report that cannot be written must not keep the lease from being enforced.
fn write(report: ProxyReport) {
    let path = in_top(pod::STATE).join(pod::REPORT_FILE);
    let draft = path.with_extension("new");
    if let Err(error) = fs::write(&draft, report.to_text()).and_then(|()| fs::rename(draft, path)) {
        warn!("cannot write the proxy's report: {error}");
    }
}

fn code_of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(u8::MAX, |code| code as u8)
}
