//! These tests run `ringwall doctor` on this machine, and with parts of the machine taken away.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use ringwall_lab::{Program, Project, image, repository};
use serde_json::Value;

use crate::platforms::copies::COPYING;

struct Report(Value);

impl Report {
    /// Whatever is wrong, each check of the manual is listed, and each trouble has a fix.
    #[track_caller]
    fn of(doctor: Program) -> Report {
        let ran = doctor.args(["doctor", "--json"]).run();
        let report = Report(ran.json());
        assert_eq!(report.checks().map(|check| check.0).collect::<Vec<_>>(), documented(), "{ran}");
        for (id, check) in report.checks() {
            let is_trouble = check["status"] == "fail" || check["status"] == "warn";
            assert_eq!(
                check["fix"].as_str().is_some_and(|fix| !fix.is_empty()),
                is_trouble,
                "{id}"
            );
        }
        let ok = report.with("fail").is_empty();
        assert_eq!((ran.code, &report.0["ok"]), (i32::from(!ok), &ok.into()), "{ran}");
        report
    }

    fn checks(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|check| (check["id"].as_str().unwrap(), check))
    }

    fn with(&self, status: &str) -> Vec<&str> {
        self.checks().filter(|check| check.1["status"] == status).map(|check| check.0).collect()
    }

    #[track_caller]
    fn names(&self, id: &str, detail: &str, fix: &str) {
        let check = self.checks().collect::<BTreeMap<_, _>>()[id];
        let has = |key, text| check[key].as_str().is_some_and(|value: &str| value.contains(text));
        assert!(has("detail", detail) && has("fix", fix), "{check}");
    }
}

/// Gives the first column of the manual's table of checks.
fn documented() -> Vec<String> {
    let page = fs::read_to_string(repository().join("docs/troubleshooting.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Doctor")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    rows.map(|(id, _)| id.to_owned()).collect()
}

/// Prepares `ringwall` with only the user's folder `tools` on its PATH, and an engine at `socket`.
fn on_bare_machine(project: &Project, ringwall: &Path, socket: &str) -> Program {
    let path = format!("PATH={}", project.scratch("tools").display());
    let host = format!("unix://{}", project.scratch(socket).display());
    project.program("env").env("DOCKER_HOST", host).arg(path).arg(ringwall)
}

/// Prepares `ringwall` to run as the user, in a mount namespace of its own where root has run
/// `script`.
fn after_mounting(project: &Project, script: &str) -> Program {
    let user = project.program(project.installed()).into_command();
    let unshare = project.program_as_root("unshare").args(["--mount", "sh", "-ec"]);
    unshare
        .arg(format!("{script}\nexec \"$0\" \"$@\""))
        .arg(user.get_program())
        .args(user.get_args())
}

#[test]
fn all_passes_here_but_a_folder_or_a_network_that_the_engine_lacks() {
    let project = Project::new();
    project.set_policy("network.presets = ['claude']");
    let key = ("ANTHROPIC_API_KEY", "made-up");
    let unset = project.program("env").arg("--unset=RINGWALL_NETWORK").arg(project.installed());
    let report = Report::of(unset.envs([key]));
    assert_eq!(report.with("pass"), documented(), "{}", report.0);
    assert_eq!(report.0["runner"]["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(report.0["engine"]["kernel"], report.0["runner"]["kernel"]);

    let private = r#"mount -t tmpfs -o mode=777 tmpfs "$XDG_STATE_HOME""#;
    let report = Report::of(after_mounting(&project, private).env("RINGWALL_NETWORK", "lost"));
    assert_eq!(report.with("fail"), ["network", "mounts"], "{}", report.0);
    report.names("network", "`lost`", "docker network ls");
    report.names("mounts", "/state/ringwall/doctor-", "RINGWALL_SHARES=copy");
    let copying = Report::of(after_mounting(&project, private).envs([COPYING]));
    assert_eq!((copying.with("fail"), &copying.0["proof"]["ok"]), (vec![], &true.into()));
    assert!(project.containers().is_empty());
    assert_eq!(Report::of(project.program(project.installed())).with("warn"), ["logins"]);

    project.sh("chmod a-w .").ok();
    Report::of(project.program(project.installed())).names(
        "mounts",
        "not writable",
        "work on clones",
    );
}

#[test]
fn what_an_image_lacks_is_not_taken_for_a_damaged_file() {
    let project = Project::new();
    project.set_policy(&format!("sandbox.image = '{}'", image::base()));
    project.ringwall(["init"]).ok();
    project.sh("find ~/.local/state/ringwall/images -empty -name etc-gitconfig | grep .").ok();
    let report = Report::of(on_bare_machine(&project, &project.installed(), "none.sock"));
    assert_eq!(report.with("fail"), ["engine"]);
}

#[test]
fn one_missing_thing_hides_no_other() {
    let project = Project::new();
    let alone = project.scratch("ringwall");
    fs::hard_link(project.installed(), &alone).unwrap();
    let ran = project.scratch("ran");
    // Nothing writes to it, so to open it would hang.
    project.sh("mkfifo ~/pipe").ok();
    project.write_policy(&format!(
        "network = {{ allow = ['a.test'], presets = ['claude', 'codex'] }}
        secret.FIRST = {{ hosts = ['a.test'] }}
        secret.SECOND = {{ hosts = ['a.test'], file = '~/lost' }}
        secret.PIPED = {{ hosts = ['a.test'], file = '~/pipe' }}
        secret.THIRD = {{ hosts = ['a.test'], command = ['/bin/mkdir', '{}'] }}",
        ran.display()
    ));
    project.write(project.home.join(".config/ringwall/config.toml"), "version = 1\nhistroy = 1");
    fs::create_dir_all(project.home.join(".local/state/ringwall/runs")).unwrap();

    let doctor = || on_bare_machine(&project, &alone, "none.sock");
    let report = Report::of(doctor().env("OPENAI_API_KEY", "made-up"));
    assert_eq!(report.with("fail"), ["state", "settings", "secrets", "engine"]);
    assert_eq!(report.with("warn"), ["logins", "programs", "git", "compose"]);
    report.names("state", "cannot write in", "XDG_STATE_HOME");
    report.names("settings", "histroy", "mend that file");
    report.names("secrets", "FIRST has no value", "export FIRST");
    report.names("secrets", "SECOND has no value", "outside the project");
    report.names("logins", "no key or login for claude", "`ringwall login claude`");
    report.names("programs", "ringwall-proxy", "ringwall-init");
    report.names("git", "missing", "install git");
    report.names("compose", "missing", "Compose plug-in");
    report.names("engine", "none.sock", "install and start Docker");
    assert!(!report.0.to_string().contains("codex") && !ran.exists());

    project.write("ringwall.toml", "version = 1\nnetwork.alow = []");
    doctor().arg("doctor").run().code(1).says("fail  policy ").says("line 2").says("`allow`");
}

#[test]
fn old_tools_a_nameless_user_a_wide_folder_and_a_bad_baseline_are_named() {
    let project = Project::new();
    let doctor = || on_bare_machine(&project, &project.installed(), "none.sock");
    let git = "#!/bin/sh\n[ \"$1\" = --version ] && echo git version 2.34.1";
    project.write(project.scratch("tools/git"), git);
    project.write(project.scratch("tools/docker-compose"), "#!/bin/sh\necho 1.25.0");
    let report = Report::of(doctor().dir(&project.home));
    report.names("git", "2.34.1 is too old", "2.38");
    report.names("identity", "cannot commit", "user.email");
    report.names("compose", "1.25.0 is older", "Compose plug-in");
    report.names("folder", "could write", "a project's own folder");
    report.names("policy", "no ringwall.toml", "`ringwall init`");

    project.write_policy("");
    project.write(project.scratch("etc/ringwall/baseline.toml"), "not a baseline");
    let etc = project.scratch("etc");
    let overlay = format!("mount -t overlay overlay -o lowerdir={}:/etc /etc", etc.display());
    let nowhere = format!("unix://{}", project.scratch("none.sock").display());
    let report = Report::of(after_mounting(&project, &overlay).env("DOCKER_HOST", nowhere));
    assert_eq!(report.with("fail"), ["baseline", "engine"]);
}

#[test]
fn each_way_of_lacking_an_engine_has_its_own_fix() {
    let project = Project::new();
    let doctor = |socket| Report::of(on_bare_machine(&project, &project.installed(), socket));
    let listen = |name, mode| {
        let listener = UnixListener::bind(project.scratch(name)).unwrap();
        fs::set_permissions(project.scratch(name), PermissionsExt::from_mode(mode)).unwrap();
        listener
    };

    let _closed = listen("closed.sock", 0o600);
    doctor("closed.sock").names("engine", "Permission denied", "usermod -aG docker");

    // To connect to a plain file is refused, as to a socket that nothing listens on.
    project.write(project.scratch("stopped.sock"), "");
    doctor("stopped.sock").names("engine", "refused", "systemctl start docker");

    let old = listen("old.sock", 0o666);
    std::thread::spawn(move || {
        let (mut stream, _) = old.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let body = r#"{"ApiVersion": "1.40"}"#;
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    doctor("old.sock").names("engine", "API 1.40", "upgrade to Docker Engine 20.10");

    let remote = project.program(project.installed()).env("DOCKER_HOST", "ssh://engine.test");
    Report::of(remote).names("engine", "ssh or TLS", "where the engine is");
}
