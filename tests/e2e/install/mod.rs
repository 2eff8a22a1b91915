//! Each way to install Ringwall gives one that works for an ordinary user, with no checkout.

mod dependencies;
mod stage;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use ringwall_lab::{Container, Program, Project, binary, build_tool, image, repository};

use crate::images::Built;

/// This time is enough for an image build or a pipeline's sandboxes, on a machine that other tests
/// keep busy.
const PATIENCE: Duration = Duration::from_secs(900);

const AGENT: &str = r#"
[pipeline]
steps = ['implement']
[harness.script]
command = ['sh', '-ec', '''
cat > /dev/null
curl -sS https://a.test/ > greeting
git add greeting
git commit --quiet --message Greet
printf '```json\n{"outcome": "done", "summary": "Greeted."}\n```\n'
''']
"#;

#[test]
fn cargo_installs_a_ringwall_from_a_git_url_that_needs_no_checkout() {
    let mut project = Project::new();
    let prefix = project.home.join(".cargo");
    // The script has no network, and its mount namespace keeps cargo's clone out of cargo's real
    // home.
    build_tool("unshare")
        .args(["--net", "--mount", "--propagation=slave", "bash", "-c"])
        .args([include_str!("from_git.sh"), "from_git.sh"])
        .args([&built_folder(), &cargo_home(), &prefix])
        .ok();

    let user = User::of(&project, prefix.join("bin"));
    let appliance = Built::of(&user.sh("ringwall image build appliance").ok());
    user.starts_a_project(&mut project);
    // The image goes after the containers that may use it.
    drop((project, appliance));
}

#[test]
fn the_release_archive_holds_a_manual_and_a_ringwall_that_needs_no_checkout() {
    let mut project = Project::new();
    image::appliance();
    let dist = project.scratch("dist");
    let release = build_tool(repository().join(".ci/release")).arg(&dist).arg("dev");
    let archive = release.env("CARGO_NET_OFFLINE", "true").ok();
    assert!(archive.contains(concat!("/ringwall-", env!("CARGO_PKG_VERSION"), "-")), "{archive}");

    let prefix = project.home.join(".local");
    let user = User::of(&project, prefix.join("bin"));
    let page = fs::read_to_string(repository().join("docs/install.md")).unwrap();
    let commands = |first: &str| {
        let mut blocks = page.split("```sh\n").filter_map(|rest| rest.split_once("```"));
        user.sh(blocks.find(|(block, _)| block.starts_with(first)).unwrap().0).dir(&dist)
    };
    commands("sha256sum").run().code(0).says("OK");

    let shared = |path: &str| project.read(prefix.join("share").join(path));
    assert!(shared("man/man1/ringwall-run.1").contains(".SH"));
    assert!(shared("bash-completion/completions/ringwall").contains("complete -F"));
    assert!(shared("zsh/site-functions/_ringwall").starts_with("#compdef ringwall"));
    assert!(shared("fish/vendor_completions.d/ringwall.fish").contains("complete -c ringwall"));
    assert!(shared("doc/ringwall/LICENSE").contains("Apache License"));
    let notices = shared("doc/ringwall/THIRD-PARTY-NOTICES");
    for crate_of_each_program in ["bollard", "tls-parser", "landlock"] {
        let (_, rest) = notices.split_once(&format!("==== {crate_of_each_program} ")).unwrap();
        assert!(rest.split("\n==== ").next().unwrap().contains("Copyright"));
    }
    assert!(!notices.contains("==== proptest "));

    let uninstall = commands("rm -rf ~/.local/bin");
    user.starts_a_project(&mut project);
    uninstall.ok();
    assert_eq!(project.sh("cd ~/.local && find bin share ! -type d").ok(), "");
}

/// Runs commands as the project's user, with the installed programs on `PATH`.
struct User {
    bin: PathBuf,
    /// This command runs a shell script as that user.
    shell: std::process::Command,
}

impl User {
    fn of(project: &Project, bin: PathBuf) -> User {
        User { bin, shell: project.program("sh").arg("-ec").into_command() }
    }

    /// Runs `script` where the checkout, its target folder and cargo's home are empty.
    fn sh(&self, script: &str) -> Program {
        let hide = r#"
            for folder in "$1" "$2" "$3"; do mount -t tmpfs hidden "$folder"; done
            shift 3
            exec "$@""#;
        Program::new("unshare")
            .args(["--mount", "--propagation=slave", "sh", "-ec", hide, "hide"])
            .args(hidden())
            .arg(self.shell.get_program())
            .args(self.shell.get_args())
            .arg(format!("PATH='{}':$PATH\n{script}", self.bin.display()))
            .envs(self.shell.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .dir(self.shell.get_current_dir().unwrap())
            .patience(PATIENCE)
    }

    fn starts_a_project(&self, project: &mut Project) {
        assert_eq!(self.sh("id -u").ok().trim(), Project::USER.to_string());
        let manifest = repository().join("Cargo.toml");
        self.sh(&format!("cat '{}'", manifest.display())).run().fails();
        let found = self.sh("command -v ringwall").ok();
        assert_eq!(Path::new(found.trim()), self.bin.join("ringwall"));

        // `init` would build the agent's image, without the mirrors that the lab's builds have.
        image::tools();
        let origin = project.hosts.https(&["a.test", "b.test"]);
        self.sh("ringwall init").ok();
        assert!(project.read("ringwall.toml").contains("version = 1"));
        project.write_policy(&format!("network.allow = ['a.test']\n{AGENT}"));
        self.sh("ringwall policy apply --yes").ok();

        let mut up = self.sh("exec docker compose up --no-color").start();
        up.wait_for("the sandbox is ready");
        // The engine mounts from outside the namespace in which those folders are hidden.
        let containers: Vec<_> = project.containers().iter().map(Container::inspect).collect();
        let mounts =
            containers.iter().flat_map(|container| container["Mounts"].as_array().unwrap());
        let sources: Vec<_> =
            mounts.map(|mount| Path::new(mount["Source"].as_str().unwrap())).collect();
        assert!(sources.iter().any(|source| source.ends_with("ringwall-init")), "{sources:?}");
        for folder in hidden() {
            assert!(!sources.iter().any(|source| source.starts_with(&folder)), "{sources:?}");
        }
        self.sh("docker compose kill").ok();
        up.finish().says("The sandbox is proven");
        self.sh("docker compose down --volumes").ok();

        let both = "ringwall run -- sh -c 'curl -sS https://a.test/ && ! curl -s https://b.test/'";
        assert_eq!(self.sh(both).ok(), "hello from a.test\n");
        assert!(!origin.saw("b.test"));

        self.sh("ringwall unit new Greet").ok();
        project.write("changes/0001-greet/spec.md", "## Requirements\n\n1. Write `greeting`.\n");
        self.sh("ringwall unit approve 1").ok();
        project.commit("Add a unit");
        let runs = self.sh("ringwall work 1 --json").run().code(0).json();
        let branch = runs[0]["branch"].as_str().unwrap();
        assert_eq!(project.git(["show", &format!("{branch}:greeting")]), "hello from a.test");
    }
}

/// Gives the folders that the user must not need. The checkout comes last, since the others may be
/// inside it.
fn hidden() -> [PathBuf; 3] {
    [built_folder().parent().unwrap().into(), cargo_home(), repository().into()]
}

fn built_folder() -> PathBuf {
    binary("ringwall").parent().unwrap().into()
}

fn cargo_home() -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap().join(".cargo"), Into::into)
}
