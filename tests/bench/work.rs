//! Measures what a user waits for beyond the start: setup, a whole unit, and a large clone.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use ringwall_lab::Project;

use crate::Size;
use crate::timing::{compare_times, milliseconds, settle, time_ringwall};

/// With pip and setuptools, a virtual environment has some 1,500 files.
const SETUP: &str = "[sandbox]
    setup = 'python3 -m venv .venv'
    setup_inputs = ['requirements.txt']";

/// This agent answers at once. The planner and the implementer each commit one file.
const AGENT: &str = r#"cat >/dev/null
case $RINGWALL_ROLE in
planner) file=$RINGWALL_UNIT/plan.md ;;
implementer) file=answer ;;
esac
if [ -n "$file" ]; then
    echo "$RINGWALL_UNIT" >"$file"
    git add "$file"
    git commit --quiet --message "Write $file"
fi
printf '```json\n{"outcome": "done", "summary": "Done."}\n```\n'"#;

pub(crate) fn setup(size: Size) {
    let project = with_requirements();
    project.set_policy(SETUP);
    project.commit("Add the policy");
    let with = || time_ringwall(&project, "run --branch work -- test -e .venv/bin/pip");
    let without = || time_ringwall(&project, "run --branch work --no-setup -- test ! -e .venv");
    with();
    let title = "`run` on a new clone, with an unchanged setup, ms";
    compare_times(size, title, [("with setup", &with), ("--no-setup", &without)]);
}

pub(crate) fn unit(size: Size) {
    let size = Size { rounds: size.rounds.min(5), ..size };
    let project = with_requirements();
    for number in 1..=2 * (size.rounds + 1) {
        let record = "---\nkind: feature\nstatus: approved\n---\n\n# Answer\n\n## Log\n";
        project.write(format!("{}/record.md", unit_folder(number)), record);
        project.write(format!("{}/spec.md", unit_folder(number)), "## Requirements\n\n1. Do.\n");
    }
    // Each of the two gates keeps one core busy for two seconds.
    let seconds = size.of(2000) as f64 / 1e3;
    let gate = format!("timeout {seconds} sh -c \"while :; do :; done\" || true");
    let number = Cell::new(0);
    let bare = || {
        let agent = |role| format!("echo prompt | RINGWALL_ROLE={role} sh -ec \"$AGENT\"");
        let steps = [agent("planner"), agent("implementer"), gate.clone(), gate.clone()];
        let script =
            format!("git switch -qC bare main\n{}\n{}", steps.join("\n"), agent("reviewer"));
        let bare = project.sh(&format!("{script}\ngit switch -q main"));
        milliseconds(bare.env("AGENT", AGENT).env("RINGWALL_UNIT", unit_folder(1)))
    };
    let ours = || {
        number.set(number.get() + 1);
        time_ringwall(&project, &format!("work {}", number.get()))
    };
    for (title, is_parallel) in [
        ("A unit, warm, with its gates side by side, ms", true),
        ("A unit, warm, with one gate after the other, ms", false),
    ] {
        project.set_policy(&format!(
            "pipeline.parallel_gates = {is_parallel}
            gate = [{{ name = 'one', run = '{gate}' }}, {{ name = 'two', run = '{gate}' }}]
            harness.script.command = ['sh', '-ec', '''{AGENT}''']
            {SETUP}"
        ));
        project.commit("Set the policy");
        ours();
        compare_times(size, title, [("Ringwall", &ours), ("bare", &bare)]);
    }
}

pub(crate) fn clone(size: Size) {
    let size = Size { rounds: size.rounds.min(5), ..size };
    let project = Project::new();
    project.set_policy("");
    project.commit("Add the policy");
    let count = size.of(50_000);
    let mut stream =
        "commit refs/heads/many\ncommitter A <a@lab.test> 0 +0000\ndata 0\n".to_owned();
    stream.push_str("from refs/heads/main\n");
    for number in 0..count {
        let text = format!("line {number}\n").repeat(100);
        let path = format!("src/{}/{number}.txt", number / 100);
        stream += &format!("M 644 inline {path}\ndata {}\n{text}\n", text.len());
    }
    project.program("git").args(["fast-import", "--quiet"]).input(stream).ok();

    let plain = || {
        let taken = milliseconds(project.sh("git clone --quiet --branch many . ../plain"));
        project.sh("rm -rf ../plain").ok();
        taken
    };
    let ours = || {
        let script = "echo prompt; git ls-files src | wc -l";
        let run =
            project.ringwall(["run", "--quiet", "--branch", "many", "--", "sh", "-c", script]);
        let mut command = run.into_command();
        let started = Instant::now();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "prompt");
        let taken = started.elapsed().as_secs_f64() * 1e3;
        assert_eq!(lines.next().unwrap(), count.to_string());
        assert!(child.wait().unwrap().success());
        settle(&project);
        taken
    };
    time_ringwall(&project, "run --branch warm -- true");
    let title = "Time to a prompt with 50,000 files, ms";
    compare_times(size, title, [("Ringwall", &ours), ("git clone", &plain)]);
}

fn with_requirements() -> Project {
    let project = Project::new();
    project.write("requirements.txt", "");
    project.write(".gitignore", ".venv/\n");
    project
}

fn unit_folder(number: usize) -> String {
    format!("changes/{number:04}-answer")
}
