//! A [`Rig`] is a [`Cell`] whose agents are real containers. The test controls each of their flags.

use std::fs;
use std::os::unix::fs::chown;
use std::sync::LazyLock;

use crate::{Cell, Container, Program, Project, binary, docker, image};

/// Init is mounted at this path.
const INIT: &str = "/ringwall/ringwall-init";

/// A sound sandbox has these flags. A test breaks it by leaving one out or adding one.
const SOUND_FLAGS: [&str; 9] = [
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--read-only",
    "--memory=1g",
    "--cpus=1",
    "--pids-limit=512",
    "--tmpfs=/tmp:exec",
    "--tmpfs=/home/agent:mode=1777",
    "--workdir=/workspace",
];

pub struct Rig {
    /// The cell's `work` folder is the agents' `/workspace`.
    pub cell: Cell,
    /// This names an idle container with no network, whose namespace is the cell.
    holder: String,
}

impl Rig {
    /// Makes a rig, but does not start the wall or the proxy.
    #[expect(clippy::new_without_default, reason = "it changes the machine")]
    pub fn new() -> Self {
        let mut cell = Cell::new();
        chown(cell.path("work"), Some(Project::USER), Some(Project::USER)).unwrap();
        let holder = cell.path("").file_name().unwrap().to_str().unwrap().to_owned();
        docker(["run", "--detach", "--network=none", "--dns=127.0.0.53", "--dns-search=."])
            .args(["--name", &holder, "--label", &holder, image::base(), "sleep", "3600"])
            .ok();
        let process = Container(holder.clone()).inspect()["State"]["Pid"].as_u64().unwrap();
        cell.inside = cell.inside.moved_to(process);
        Self { cell, holder }
    }

    /// Makes a rig, and starts the wall and the proxy under `policy`.
    pub fn start(policy: &str) -> Self {
        let mut rig = Self::new();
        rig.cell.start(policy);
        rig
    }

    /// Describes a sound agent container, whose image has no files at all.
    pub fn agent(&self) -> Agent {
        let own = [
            format!("--label={}", self.holder),
            format!("--network=container:{}", self.holder),
            format!("--user={0}:{0}", Project::USER),
            format!("--volume={}:/workspace", self.cell.path("work").display()),
            format!("--volume={}:{INIT}:ro", binary("ringwall-init").display()),
        ];
        let flags = SOUND_FLAGS.map(String::from).into_iter().chain(own).collect();
        Agent { flags, image: empty_image(), name: format!("{}-agent", self.holder) }
    }

    /// Writes a file of the agent's workspace.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.cell.path("work").join(name), content).unwrap();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let filter = format!("--filter=label={}", self.holder);
        let ours = docker(["ps", "--all", "--quiet", &filter]).run().stdout;
        docker(["rm", "--force"]).args(ours.lines()).run();
    }
}

/// Holds the settings of an agent's container.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    flags: Vec<String>,
    image: &'static str,
    name: String,
}

impl Agent {
    pub fn image(self, image: &'static str) -> Self {
        Self { image, ..self }
    }

    /// Adds a flag of `docker run`.
    pub fn with(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Removes the flag that begins with `start`.
    #[track_caller]
    pub fn without(mut self, start: &str) -> Self {
        let found = self.flags.iter().position(|flag| flag.starts_with(start));
        self.flags.remove(found.expect("a flag that is set"));
        self
    }

    /// Gives the arguments with which `docker` runs `ringwall-init` with `args`.
    pub fn words(&self, args: &[&str]) -> Vec<String> {
        let flags = self.flags.iter().map(String::as_str);
        let program = ["--entrypoint", INIT, self.image];
        ["run"]
            .into_iter()
            .chain(flags)
            .chain(program)
            .chain(args.to_vec())
            .map(Into::into)
            .collect()
    }

    pub fn init(&self, args: &[&str]) -> Program {
        docker(self.words(args))
    }

    /// Prepares `ringwall-init run --quiet -- sh -ec SCRIPT`.
    pub fn sh(&self, script: &str) -> Program {
        self.init(&["run", "--quiet", "--", "sh", "-ec", script])
    }

    /// Starts `ringwall-init` with `args` in the background. A rig has one such container.
    pub fn detach(self, args: &[&str]) -> Container {
        let name = self.name.clone();
        self.with("--detach").with(format!("--name={name}")).init(args).ok();
        Container(name)
    }

    /// Prepares `ringwall-init enter -- sh -ec SCRIPT` in a container, with `flags` added to
    /// `docker exec`.
    pub fn enter(container: &Container, flags: &[&str], script: &str) -> Program {
        docker(["exec"]).args(flags).args([&container.0, INIT, "enter", "--", "sh", "-ec", script])
    }
}

fn empty_image() -> &'static str {
    const NAME: &str = "ringwall-lab:empty";
    const EMPTY_ARCHIVE: [u8; 1024] = [0; 1024];
    static MADE: LazyLock<()> = LazyLock::new(|| {
        if docker(["image", "inspect", NAME]).run().code != 0 {
            docker(["import", "-", NAME]).input(EMPTY_ARCHIVE).ok();
        }
    });
    *MADE;
    NAME
}
