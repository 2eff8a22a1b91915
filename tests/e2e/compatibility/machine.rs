//! A [`Machine`] has a user's checkout and home. They are always at one path, because a project's
//! state is found by its path.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use ringwall_lab::{Program, Project, image};
use toml_edit::{DocumentMut, table, value};

use super::fixture;

const TOP: &str = "/tmp/ringwall-fixture";

/// The project's state is at this path below [`TOP`].
pub(super) const STATE: &str = "home/.local/state/ringwall/projects/shop-5033ca42d3f9e4bc";
pub(super) const DATABASE: &str = "home/.local/state/ringwall/runs/events.db";
pub(super) const SETTINGS: &str = "home/.config/ringwall/config.toml";

/// A fixture has these files unpacked, where a reader can see them. All the rest is in its archive.
const IN_VIEW: [&str; 6] =
    ["shop/ringwall.toml", "shop/changes", SETTINGS, DATABASE, "audit.jsonl", "pack.tar"];
const ARCHIVE: &str = "rest.tar.gz";

pub(super) struct Machine {
    pub(super) project: Project,
    /// This lock lets only one test at a time have the path.
    _turn: File,
}

impl Machine {
    /// Makes a machine whose repository has one commit, and on which Ringwall has not run yet.
    pub(super) fn new() -> Machine {
        let mut project = Project::new();
        let turn = File::create(format!("{TOP}.lock")).unwrap();
        turn.lock().unwrap();
        let _ = fs::remove_dir_all(TOP);
        fs::create_dir(TOP).unwrap();
        for (old, name) in [(&mut project.dir, "shop"), (&mut project.home, "home")] {
            Program::new("cp").arg("-a").arg(&old).arg(at(name)).ok();
            *old = at(name);
        }
        let machine = Machine { project, _turn: turn };
        machine.own();
        machine
    }

    /// Makes a machine as `release` left it.
    pub(super) fn of(release: &str) -> Machine {
        let (machine, kept) = (Machine::new(), fixture(release));
        Program::new("rm").arg("-r").args([at("shop"), at("home")]).ok();
        Program::new("tar").args(["-C", TOP, "-xzf"]).arg(kept.join(ARCHIVE)).ok();
        for path in IN_VIEW.map(at) {
            Program::new("cp").arg("-r").arg(kept.join(path.file_name().unwrap())).arg(path).ok();
        }
        for name in ["every-key.toml", "baseline.toml"] {
            fs::copy(kept.join(name), at(name)).unwrap();
        }
        machine.own();
        machine
    }

    /// Stores the machine as the fixture of `release`, without caches and files that name the real
    /// machine.
    pub(super) fn keep(self, release: &str) {
        let kept = fixture(release);
        assert!(!kept.join(ARCHIVE).exists(), "a release's fixture is never written again");
        fs::create_dir_all(&kept).unwrap();
        Program::new("mv").args(IN_VIEW.map(at)).arg(&kept).ok();
        let left_out = [".cache", "images", "*.sample", "clone/.git/logs"]
            .map(|name| format!("--exclude={name}"));
        let tar = Program::new("tar").args(left_out).args(["--numeric-owner", "-C", TOP, "-czf"]);
        tar.arg(kept.join(ARCHIVE)).args(["home", "shop"]).ok();
        Program::new("chown").args(["-R", "--reference"]).args([fixture(""), kept]).ok();
    }

    /// Points the policy at this test's hosts and image, with `more` added, and accepts it.
    pub(super) fn enter_lab(&self, more: &str) {
        let project = &self.project;
        let mut policy: DocumentMut = (project.read("ringwall.toml") + more).parse().unwrap();
        let lab = project.hosts.policy("");
        for (key, item) in lab["network"].as_table().unwrap() {
            policy["network"][key] = item.clone();
        }
        policy.entry("sandbox").or_insert(table())["image"] = value(image::tools());
        let roots = lab["network"]["extra_roots"][0].as_str().unwrap();
        self.write(&format!("shop/{roots}"), project.hosts.ca.pem());
        self.write("shop/ringwall.toml", policy.to_string());
        self.ringwall("policy apply --yes").ok();
    }

    /// Prepares `ringwall` with the words of `line` as its arguments, in the checkout.
    pub(super) fn ringwall(&self, line: &str) -> Program {
        let words = shlex::split(line).unwrap();
        self.project.ringwall(words).patience(crate::pipeline::PATIENCE)
    }

    /// Prepares the same command, with no engine in reach.
    pub(super) fn offline(&self, line: &str) -> Program {
        self.ringwall(line).env("DOCKER_HOST", format!("unix://{TOP}/no-engine"))
    }

    pub(super) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        self.project.write(at(path), content);
        self.own();
    }

    /// Gives the user what the test wrote as root.
    pub(super) fn own(&self) {
        Program::new("chown").args(["-hR", &format!("{0}:{0}", Project::USER), TOP]).ok();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(TOP);
    }
}

pub(super) fn at(path: &str) -> PathBuf {
    Path::new(TOP).join(path)
}

/// Lists the paths that a shell's `pattern` matches. There must be at least one.
#[track_caller]
pub(super) fn matching(pattern: &str) -> Vec<PathBuf> {
    let listed = Program::new("sh").args(["-c", &format!("ls -d {TOP}/{pattern}")]).ok();
    listed.lines().map(PathBuf::from).collect()
}
