//! A [`Cluster`] is the real Kubernetes that `tests/machines/cluster` starts. A program has at most one.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::panic::resume_unwind;
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::{fs, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use crate::image::BUILD_PATIENCE;
use crate::{Program, Running, engine_variable, repository};

const FOLDER: &str = "/var/cache/ringwall-lab/cluster";

pub struct Cluster {
    /// The script removes the cluster when this program ends, and its input with it.
    _serving: Mutex<Running>,
    /// This is the path of the control plane's network namespace.
    pub(crate) network: String,
}

impl Cluster {
    /// The API server and the registry have this address. Node N has `10.99.0.1N`.
    pub const CONTROL: &str = "10.99.0.1";
    pub const REGISTRY: &str = "127.0.0.1:5000";

    pub fn shared() -> &'static Cluster {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| {
            let mut serving = script(["serve"]).interactive().patience(BUILD_PATIENCE).start();
            serving.wait_for("ready");
            let first =
                Program::new("pgrep").args(["--full", "--oldest", "^lab-machine-control "]).ok();
            Cluster {
                _serving: Mutex::new(serving),
                network: format!("/proc/{}/ns/net", first.trim()),
            }
        });
        &SHARED
    }

    /// Prepares a program to run on the cluster's network, with the administrator's login.
    pub fn program(&self, line: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
        script(["net"]).args(line)
    }

    /// Runs `work` on a thread on the cluster's network. What it starts is there too.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            let network = fs::File::open(&self.network).unwrap();
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|failure| resume_unwind(failure))
    }

    /// Prepares `kubectl` with the words of `line`, as the administrator.
    pub fn kubectl(&self, line: &str) -> Program {
        self.program(["kubectl"]).args(line.split(' '))
    }

    /// Prepares a shell script to run as root on a node, such as `node1`.
    pub fn on(&self, node: &str, text: &str) -> Program {
        script(["on", number_of(node), "sh", "-ec", text])
    }

    /// Kills all that runs on a node, or starts it again.
    pub fn set_power(&self, node: &str, is_on: bool) {
        script(["power", number_of(node), if is_on { "on" } else { "off" }])
            .patience(BUILD_PATIENCE)
            .ok();
    }

    /// Kills the API server, or starts it again.
    pub fn set_api_server(&self, is_on: bool) {
        script(["api", if is_on { "on" } else { "off" }]).ok();
    }

    /// Counts the calls that users have made in a namespace, by the API server's own audit log.
    pub fn calls_in(&self, namespace: &str) -> usize {
        let log = fs::read_to_string(Path::new(FOLDER).join("calls.jsonl")).unwrap();
        log.matches(&format!(r#""namespace":"{namespace}""#)).count()
    }

    /// Gives the kubeconfig of the user `developer`, who is in the group `developers`.
    pub(crate) fn developer(&self) -> Value {
        serde_json::from_slice(&fs::read(Path::new(FOLDER).join("developer.json")).unwrap())
            .unwrap()
    }
}

fn script(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
    Program::new(repository().join("tests/machines/cluster"))
        .envs(engine_variable())
        .args(arguments)
}

fn number_of(node: &str) -> &str {
    node.strip_prefix("node").unwrap()
}
