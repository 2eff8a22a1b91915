//! These tests run the script that carries commits to a committed file's clone and back. They run it with
//! real git but in no container, so that many kinds of repository and of work are quick to try.

use std::fs;

use ringwall_lab::{Program, Ran, repository};
use tempfile::TempDir;

struct Folders(TempDir);

impl Folders {
    /// `make` is run in an empty checkout.
    fn new(make: &str) -> Folders {
        let folders = Folders(TempDir::new().unwrap());
        let mut script =
            fs::read_to_string(repository().join("runner/src/compose/shared/clone.sh")).unwrap();
        let top = folders.0.path();
        for path in
            ["/tmp/", "/checkout", "/workspace", "/steps", "/ringwall/given", "/ringwall/outbox"]
        {
            fs::create_dir_all(top.join(&path[1..])).unwrap();
            for before in [" ", "=", "\""] {
                script = script.replace(&format!("{before}{path}"), &format!("{before}$TOP{path}"));
            }
        }
        fs::write(top.join("clone.sh"), script).unwrap();
        fs::write(top.join("steps/clone"), "0\n").unwrap();
        fs::write(
            top.join(".gitconfig"),
            "[user]\nname = A\nemail = a@a.test\n[init]\ndefaultBranch = main\n",
        )
        .unwrap();
        folders.user(make);
        folders.start();
        folders
    }

    fn sh(&self, folder: &str, script: &str) -> Program {
        let top = self.0.path();
        let commit = "commit() { git add --all; git commit -q --allow-empty -m Change; }";
        let variables =
            [("RINGWALL_LAND", "land"), ("RINGWALL_AGENT", "agent"), ("PATH", "/usr/bin:/bin")];
        let sh =
            Program::new("sh").args(["-ec", &format!("{commit}\n{script}")]).dir(top.join(folder));
        sh.env("HOME", top).env("TOP", top).envs(variables)
    }

    #[track_caller]
    fn user(&self, script: &str) -> String {
        self.sh("checkout", script).ok()
    }

    #[track_caller]
    fn agent(&self, script: &str) -> String {
        self.sh("workspace", script).ok()
    }

    #[track_caller]
    fn start(&self) -> Ran {
        self.sh("", "sh clone.sh fetch; sh clone.sh clone").run().code(0)
    }

    fn land(&self) -> Ran {
        self.start();
        self.sh("", "sh clone.sh land clone certs/ca.pem").run()
    }
}

const PROJECT: &str =
    "git init -q; seq 50 > compose.yaml; mkdir infra; echo 'services: {}' > infra/db.yml; commit";

#[test]
fn work_comes_back_from_each_kind_of_checkout() {
    for make in [
        PROJECT,
        "git init -q --object-format=sha256; touch a; commit",
        "git init -q; touch a; commit; git tag main",
        "git init -q; touch a; commit; git switch -qc fix/a",
        "git init -q; touch a; commit; git checkout -q --detach",
        "git init -q ../far; (cd ../far; touch a; commit; commit); git clone -q --depth 1 file://$TOP/far .",
    ] {
        let folders = Folders::new(make);
        folders.land().code(0).says("no commit that you lack");
        folders.agent("touch work composer.yaml components.yml; commit");
        let landed = folders.land().code(0);
        folders.user(landed.stdout.lines().find(|line| line.contains("git merge")).unwrap());
        folders.user("test -e work; touch mine; commit");
        folders.start().never_says("stays as it is");
        folders.agent("test -e work && test -e mine");
    }
}

#[test]
fn the_clone_keeps_its_own_work_and_land_names_what_it_leaves() {
    let folders = Folders::new(PROJECT);
    folders.agent("touch draft");
    folders.user("git switch -qc other; touch mine; commit");
    folders.start().says("stays as it is");
    folders.land().code(0).says("changes that are not committed");
    folders.agent("commit; git switch -qc side; touch aside; commit; git switch -q main");
    folders.user("git switch -q main; git merge -q other");
    folders.land().code(0).says("git merge ringwall/main").says("also has work on side");
    folders.agent("test ! -e mine; git pull -q --no-edit; test -e mine && test -e draft");
}

#[test]
fn work_that_could_change_what_compose_reads_is_held() {
    for (user, agent, named) in [
        ("", "touch Compose.Override.YML; commit", "Compose.Override.YML"),
        ("", "touch compo\u{17f}e.yml; commit", "compo"),
        ("", "echo >> infra/db.yml; commit", "infra/db.yml"),
        ("", "ln -s infra .ringwall; commit", ".ringwall"),
        ("", "mkdir certs; touch certs/ca.pem; commit", "certs/ca.pem"),
        (
            "",
            "git mv compose.yaml notes; commit; git mv notes compose.yaml; commit",
            "compose.yaml",
        ),
        (
            "",
            "git switch -qc b; commit; git switch -q main; git merge -q --no-ff --no-commit b; touch .env; commit",
            ".env",
        ),
        // A merge would take this edit into the file's new name.
        ("git mv draft ringwall.toml; commit", "echo 51 >> draft; commit", "ringwall.toml"),
    ] {
        let folders = Folders::new(&format!("{PROJECT}; seq 100 150 > draft; commit"));
        folders.agent(agent);
        folders.user(user);
        folders.land().code(3).says(named).says("ringwall-held/main");
        folders.user(
            "test -z \"$(git for-each-ref refs/remotes/ringwall)\"; test ! -e .git/FETCH_HEAD",
        );
    }
}

#[test]
fn what_an_agent_chose_stays_text() {
    let folders = Folders::new(PROJECT);
    folders.agent("git switch -qc 'a;$(b)'; commit");
    folders.land().code(0).says("git merge ringwall/a---b-\n");
    folders.sh("", r"printf '1\n\033[31m \\033[31m' > steps/clone").ok();
    folders.land().code(1).says(r"?[31m \033[31m").never_says("\x1b");
}
