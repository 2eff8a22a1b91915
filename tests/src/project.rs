//! A [`Project`] is the lab with an engine. It has a git checkout, an ordinary user, and an
//! internal network.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use ringwall_protocol::audit::{self, Record};
use tempfile::TempDir;
use toml_edit::{table, value};

use crate::hosts::CA_FILE;
use crate::installation::Installation;
use crate::network::Network;
use crate::wait::poll;
use crate::{Container, Hosts, PATIENCE, Program, docker, engine_api, engine_variable, image};

const GIT_CONFIG: &str = include_str!("gitconfig");

/// Names one of the two generations of Compose.
#[derive(Clone, Copy, Debug)]
pub enum Compose {
    /// This is `docker-compose` 1.29.
    Standalone,
    /// This is `docker compose`.
    Plugin,
}

pub struct Project {
    pub hosts: Hosts,
    /// This is the checkout, whose branch `main` has a first commit.
    pub dir: PathBuf,
    /// This is the user's home, with the XDG folders at their usual places.
    pub home: PathBuf,
    network: Network,
    folder: TempDir,
    installation: OnceLock<Arc<Installation>>,
    caches_lent: Once,
    /// While this is true, `ringwall` is the program that has the stand-in engine.
    uses_stand_in: AtomicBool,
}

impl Project {
    /// This is the user's uid and gid. No image and no passwd file knows it.
    pub const USER: u32 = 4321;

    #[expect(clippy::new_without_default, reason = "it changes the machine")]
    pub fn new() -> Self {
        let network = Network::create();
        let hosts = Hosts::start(network.subnet, |namespace| network.attach(namespace));
        let folder = TempDir::with_prefix(format!("ringwall-{}-", network.name)).unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        chown(&folder, Some(Self::USER), Some(Self::USER)).unwrap();
        let dir = folder.path().join(&network.name);
        let home = folder.path().join("home");
        let project = Self {
            hosts,
            dir,
            home,
            network,
            folder,
            installation: OnceLock::new(),
            caches_lent: Once::new(),
            uses_stand_in: AtomicBool::new(false),
        };

        project.write(project.home.join(".gitconfig"), GIT_CONFIG);
        project.write(project.scratch("run/.keep"), "");
        project.write(CA_FILE, project.hosts.ca.pem());
        project.sh("git init --quiet && git add --all && git commit --quiet --message Start").ok();
        project
    }

    /// Makes a project whose `ringwall` has the stand-in engine, for a test of the pipeline's logic.
    ///
    /// Agents and gates then run on this machine as the user, with no wall and no proxy. So their
    /// scripts must not use the network, and the test can show nothing about containers.
    pub fn on_stand_in() -> Self {
        let project = Self::new();
        project.uses_stand_in.store(true, Ordering::Relaxed);
        project
    }

    /// Runs only the commands of `work` as [`Project::on_stand_in`] would. Use it for the part of a
    /// test that leads up to its claim, or follows it.
    pub fn with_stand_in<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.uses_stand_in.swap(true, Ordering::Relaxed);
        let result = work();
        self.uses_stand_in.store(before, Ordering::Relaxed);
        result
    }

    fn uses_stand_in(&self) -> bool {
        self.uses_stand_in.load(Ordering::Relaxed)
    }

    /// Gives the name of the network and of the checkout's folder. Each container, volume, network
    /// and image that has this in its name, labels or mounts is removed with the project.
    pub fn name(&self) -> &str {
        &self.network.name
    }

    /// Gives a path outside the checkout, in a folder of the user's that is removed with the
    /// project.
    pub fn scratch(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Writes a file as the user, with its folders. A path is relative to the checkout. A file that
    /// starts with `#!` is made executable.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        for made in path.ancestors().take_while(|made| made.starts_with(&self.folder)) {
            chown(made, Some(Self::USER), Some(Self::USER)).unwrap();
        }
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    /// Writes [`Hosts::policy`] of `text` to `ringwall.toml`. The sandbox's image is
    /// [`image::tools`] unless `text` names another.
    pub fn write_policy(&self, text: &str) {
        let mut policy = self.hosts.policy(text);
        let sandbox = policy.entry("sandbox").or_insert(table()).as_table_like_mut().unwrap();
        if !sandbox.contains_key("dockerfile") {
            sandbox.entry("image").or_insert_with(|| value(image::tools()));
        }
        self.write("ringwall.toml", policy.to_string());
    }

    /// Writes the policy and accepts it. The user then has the runner's caches for
    /// [`image::tools`]. A test that does not call this starts with none.
    #[track_caller]
    pub fn set_policy(&self, text: &str) {
        self.write_policy(text);
        self.ringwall(["policy", "apply", "--yes"]).ok();
        if !self.uses_stand_in() {
            self.caches_lent.call_once(|| self.installation().lend_caches(self));
        }
    }

    /// Prepares `ringwall` with these arguments, to run as the user.
    pub fn ringwall(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
        self.program(self.installed()).args(args)
    }

    /// Prepares `ringwall run -- sh -ec SCRIPT`.
    pub fn sandbox(&self, script: &str) -> Program {
        self.ringwall(["run", "--", "sh", "-ec", script])
    }

    pub fn compose(
        &self,
        version: Compose,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Program {
        match version {
            Compose::Standalone => self.program("docker-compose").args(args),
            Compose::Plugin => self.program("docker").arg("compose").args(args),
        }
    }

    /// Runs git as the user, and gives what it printed, trimmed.
    #[track_caller]
    pub fn git(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        self.program("git").args(args).ok().trim().to_owned()
    }

    /// Commits all that is in the checkout.
    #[track_caller]
    pub fn commit(&self, message: &str) {
        self.git(["add", "--all"]);
        self.git(["commit", "--message", message]);
    }

    /// Prepares a shell script to run on the host, as the user.
    pub fn sh(&self, script: &str) -> Program {
        self.program("sh").args(["-ec", script])
    }

    /// Prepares a program to run on the host, in the checkout, as the user. The user may use the
    /// engine.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Program {
        self.as_user(self.program_as_root("setpriv"), program)
    }

    /// Completes a command line that ends with `setpriv`.
    pub(crate) fn as_user(&self, setpriv: Program, program: impl AsRef<OsStr>) -> Program {
        let engine_group = fs::metadata(engine_api::socket()).unwrap().gid();
        setpriv
            .args([format!("--reuid={}", Self::USER), format!("--regid={}", Self::USER)])
            .arg(format!("--groups={engine_group}"))
            .arg(program)
    }

    /// Prepares a program to run with the user's variables but as root, as `sudo -E` would.
    pub fn program_as_root(&self, program: impl AsRef<OsStr>) -> Program {
        Program::new(program)
            .dir(&self.dir)
            .envs(engine_variable())
            .envs(image::build_variables())
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin")
            .env("HOME", &self.home)
            .env("XDG_CONFIG_HOME", self.home.join(".config"))
            .env("XDG_STATE_HOME", self.home.join(".local/state"))
            .env("XDG_DATA_HOME", self.home.join(".local/share"))
            .env("XDG_CACHE_HOME", self.home.join(".cache"))
            .env("XDG_RUNTIME_DIR", self.scratch("run"))
            .env("RINGWALL_NETWORK", self.name())
            // The runner refreshes a login from outside the lab, and must never ask the real server.
            .env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", "http://127.0.0.1:1/")
    }

    /// Gives the path of a `ringwall` that the user can reach, with the proxy and init beside it.
    pub fn installed(&self) -> PathBuf {
        let installation = self.installation();
        if self.uses_stand_in() { installation.stand_in_runner() } else { installation.runner() }
    }

    fn installation(&self) -> &Installation {
        self.installation.get_or_init(Installation::shared)
    }

    /// Starts a shell script as root in [`image::full`], on the lab's network, where other
    /// containers know it as `alias`. It has the checkout at `/project`, read-only.
    pub fn sibling(&self, alias: &str, script: &str) -> Container {
        let name = format!("{}-{alias}", self.name());
        docker(["run", "--detach", "--name", &name, "--network", self.name()])
            .args(["--network-alias", alias, "--dns", &self.hosts.dns.address().ip().to_string()])
            .arg(format!("--volume={}:/project:ro", self.dir.display()))
            .args([image::full(), "sh", "-ec", script])
            .ok();
        Container(name)
    }

    /// Lists the project's containers, whether they run or not. No command waits for the reader of a
    /// clone to remove itself, so this does.
    pub fn containers(&self) -> Vec<Container> {
        assert!(!self.uses_stand_in(), "a stand-in makes no containers, so this shows nothing");
        self.wait_for_sweepers();
        let has_no_reader = |names: &Vec<String>| !names.iter().any(|name| name.contains("-read-"));
        let settled = poll(PATIENCE, || Some(self.network.containers()).filter(has_no_reader));
        settled.unwrap_or_else(|| self.network.containers()).into_iter().map(Container).collect()
    }

    /// Tells whether the engine has no container or volume of the project's, once it has had time to
    /// remove those that remove themselves.
    pub fn engine_is_clear(&self) -> bool {
        let deadline = Instant::now() + PATIENCE;
        while !(self.volumes().is_empty() && self.network.containers().is_empty()) {
            if Instant::now() > deadline {
                return false;
            }
            thread::sleep(Duration::from_millis(50));
        }
        true
    }

    /// Lists the names of the project's volumes.
    pub fn volumes(&self) -> Vec<String> {
        self.wait_for_sweepers();
        self.network.volumes()
    }

    /// Waits for the removals that commands have left running behind them.
    pub fn wait_for_sweepers(&self) {
        let states = fs::read_dir(self.home.join(".local/state/ringwall/projects"));
        for state in states.into_iter().flatten().flatten() {
            if let Ok(lock) = fs::File::open(state.path().join("locks/sweep")) {
                let deadline = Instant::now() + PATIENCE;
                while lock.try_lock().is_err() && Instant::now() < deadline {
                    thread::sleep(Duration::from_millis(10));
                }
            }
        }
    }

    /// Gives the folder in which Ringwall stores the user's one project.
    pub fn state(&self) -> PathBuf {
        let mut all = fs::read_dir(self.home.join(".local/state/ringwall/projects")).unwrap();
        all.next().unwrap().unwrap().path()
    }

    /// Counts the sandboxes that have been started for the project's `setup`.
    pub fn setups(&self) -> usize {
        let sandboxes = fs::read_dir(self.state().join("sandboxes")).into_iter().flatten();
        let records =
            sandboxes.map(|folder| self.read(folder.unwrap().path().join("sandbox.json")));
        records.filter(|record| record.contains(r#""purpose": "setup""#)).count()
    }

    /// Lists the stored results of setup.
    pub fn setup_results(&self) -> Vec<PathBuf> {
        let results = fs::read_dir(self.state().join("setups/results")).into_iter().flatten();
        results.map(|result| result.unwrap().path()).collect()
    }

    /// Lists the live audit log of each sandbox so far.
    pub fn audit_files(&self) -> Vec<PathBuf> {
        let found = Program::new("find").arg(&self.home).args(["-name", audit::FILE]).run();
        found.stdout.lines().map(PathBuf::from).collect()
    }

    /// Gives the records of [`Project::audit_files`], oldest first.
    pub fn audit(&self) -> Vec<Record> {
        let logs: String = self.audit_files().iter().map(|file| self.read(file)).collect();
        let mut records: Vec<Record> = logs.lines().flat_map(serde_json::from_str).collect();
        records.sort_by_key(|record| record.time);
        records
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // A sweeper would write to the home while that is being deleted.
        self.wait_for_sweepers();
    }
}
