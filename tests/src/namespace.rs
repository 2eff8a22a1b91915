//! Makes network namespaces that have no name, so the kernel removes each when its last user is
//! gone.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::{panic, process, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::NamedTempFile;

use crate::Program;

#[derive(Clone)]
pub struct Namespace {
    handle: Arc<File>,
    resolv_conf: Arc<NamedTempFile>,
}

impl Namespace {
    /// Makes a namespace with only `lo`, whose programs send their look-ups to `resolver`.
    pub fn new(resolver: Ipv4Addr) -> Self {
        assert!(rustix::process::geteuid().is_root(), "the lab needs root: use tests/run");
        let script = "ip link set lo up && echo ready && read -r _";
        let mut first =
            Program::new("unshare").args(["--net", "sh", "-c", script]).interactive().start();
        first.wait_for("ready");
        let handle = File::open(format!("/proc/{}/ns/net", first.id())).unwrap();

        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let mut resolv_conf = tempfile::Builder::new().permissions(readable).tempfile().unwrap();
        writeln!(resolv_conf, "nameserver {resolver}").unwrap();
        Self { handle: Arc::new(handle), resolv_conf: Arc::new(resolv_conf) }
    }

    /// Gives the namespace that `process` is in. Programs that are started there get this one's
    /// `resolv.conf`.
    pub(crate) fn moved_to(&self, process: u64) -> Self {
        let handle = File::open(format!("/proc/{process}/ns/net")).unwrap();
        Self { handle: Arc::new(handle), ..self.clone() }
    }

    /// Runs `work` on a thread in this namespace. The sockets that it makes stay in this namespace,
    /// wherever they are used.
    ///
    /// The thread has the machine's `resolv.conf`, so give it addresses and never names.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let inside = scope.spawn(|| {
                self.adopt_thread();
                work()
            });
            inside.join().unwrap_or_else(|failure| panic::resume_unwind(failure))
        })
    }

    /// Prepares one of the machine's programs to run in this namespace as root.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Program {
        let script = r#"mount --bind "$0" /etc/resolv.conf && exec "$@""#;
        Program::new("nsenter")
            .arg(format!("--net={}", self.path()))
            .args(["unshare", "--mount", "sh", "-c", script])
            .arg(self.resolv_conf.path())
            .arg(program)
    }

    /// Runs `ip` commands in this namespace, one for each line of `commands`.
    pub fn ip(&self, commands: &str) {
        self.enter(|| Program::new("ip").args(["-batch", "-"]).input(commands).ok());
    }

    /// Gives the path by which `ip ... netns` and `nsenter` know this namespace.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.handle.as_raw_fd())
    }

    pub(crate) fn adopt_thread(&self) {
        move_into_link_name_space(self.handle.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
}
