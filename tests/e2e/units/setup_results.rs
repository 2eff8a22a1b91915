//! These tests check when `ringwall run` reuses a setup, and what becomes of the stored results.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use ringwall_lab::{Project, SmallDisk, image};
use rustix::process::Signal;

use super::{assert_tidy, project, project_on_stand_in, ringwall, run};

const POLICY: &str = "[sandbox]
    setup = 'mkdir -p deps; cp lock deps/made; cp lock ~/made'
    setup_inputs = ['lock']";

fn lock(project: &Project, text: &str) {
    project.write("lock", text);
    project.commit("Change the lockfile");
}

#[test]
fn a_changed_input_command_variable_or_image_runs_setup_again_and_nothing_else_does() {
    let project = project(POLICY);
    lock(&project, "one");
    let mut branches = 0..;
    let mut expect = |made: &str, setups: usize| {
        let branch = format!("--branch work{}", branches.next().unwrap());
        let ran = run(&project, &branch, "cat deps/made ~/made; git status --short").run().code(0);
        assert_eq!((ran.stdout.as_str(), project.setups()), (&*made.repeat(2), setups));
        ran
    };
    expect("one", 1).says("Running setup").never_says("Reusing");
    project.write("source", "");
    project.commit("Change something else");
    expect("one", 1).says("Reusing the setup of sandbox").never_says("Running setup");
    lock(&project, "two");
    expect("two", 2);
    project.set_policy(&POLICY.replace("mkdir", "true; mkdir"));
    expect("two", 3);
    project.set_policy(&format!("{POLICY}\nenv.MODE = 'other'"));
    expect("two", 4);
    project.set_policy(&format!("{POLICY}\nimage = '{}'", image::full()));
    expect("two", 5);
    project.set_policy(POLICY);
    expect("two", 5);
    assert_tidy(&project);
}

#[test]
fn in_place_setup_runs_until_the_checkout_has_it_for_these_inputs() {
    let project = project(&POLICY.replace("['lock']", "['lock', 'lokc']"));
    lock(&project, "one");
    let expect = |flags: &str, made: &str, setups: usize| {
        let ran = run(&project, flags, "cat deps/made").run().code(0);
        assert_eq!((ran.stdout.as_str(), project.setups()), (made, setups));
        ran
    };
    expect("--quiet", "one", 1).says("\"lokc\" in `setup_inputs` matches no file");
    expect("--quiet", "one", 1).says("Reusing");
    project.write("lock", "two");
    expect("--quiet", "two", 2);
    project.git(["clean", "-fdx"]);
    expect("--quiet", "two", 3);
    expect("--fresh-setup", "two", 4);
    expect("--quiet", "two", 4);

    // Another sandbox may have this home, so what an agent put in the stamp's place is left alone.
    run(&project, "--quiet", "rm ~/.ringwall-setup; mkdir -p ~/.ringwall-setup/own").ok();
    run(&project, "--quiet", "test -d ~/.ringwall-setup/own").run().code(0).says("Running setup");
}

#[test]
fn a_kept_clone_keeps_its_setup_until_an_input_changes_there() {
    let project = project_on_stand_in(POLICY);
    lock(&project, "one");
    run(&project, "--branch work", "touch unfinished; echo own >deps/made").ok();
    assert_eq!(run(&project, "--branch work", "cat deps/made; printf two >lock").ok(), "own\n");
    assert_eq!(project.setups(), 1);
    assert_eq!(run(&project, "--branch work", "cat deps/made").ok(), "two");
    // What ran in a clone that an agent has had is never stored.
    assert_eq!((project.setups(), project.setup_results().len()), (2, 1));
}

#[test]
fn a_result_replaces_no_file_of_a_branch_s_home() {
    let project = project_on_stand_in(&POLICY.replace("cp lock ~/made", "cat lock >>~/.profile"));
    lock(&project, "one\n");
    run(&project, "--branch work", "echo own >>~/.profile").ok();
    lock(&project, "two\n");
    project.git(["branch", "--force", "work", "main"]);
    for _ in 0..2 {
        assert_eq!(run(&project, "--branch work", "cat ~/.profile").ok(), "one\nown\ntwo\n");
        assert_eq!(project.setups(), 3);
    }
}

#[test]
fn a_result_serves_no_more_once_the_default_branch_has_lost_its_commit() {
    let project = project_on_stand_in("sandbox = { setup = 'sh install', setup_inputs = [] }");
    for made in ["bad", "good"] {
        project.write("install", format!("printf {made} >made"));
        project.git(["add", "install"]);
        project.git(["commit", "--amend", "--no-edit"]);
        assert_eq!(run(&project, &format!("--branch {made}"), "cat made").ok(), made);
    }
}

#[test]
fn without_inputs_setup_runs_every_time_and_a_failure_is_never_stored() {
    let project = project_on_stand_in("sandbox.setup = 'true'");
    for setups in 1..=2 {
        run(&project, "--branch work", "true").ok();
        assert_eq!(project.setups(), setups);
    }
    project.set_policy("sandbox = { setup = 'echo no such package; exit 3', setup_inputs = [] }");
    for setups in 3..=4 {
        run(&project, "--branch work", "true").run().code(125).says("no such package");
        assert_eq!((project.setups(), project.setup_results().len()), (setups, 0));
    }
    assert_tidy(&project);
}

#[test]
fn results_go_when_they_are_old_large_damaged_or_cleaned() {
    let project = project_on_stand_in(POLICY);
    let start = |branch: &str| run(&project, &format!("--branch {branch}"), "cat deps/made").run();
    let store = |text: &str| {
        let before = project.setup_results();
        lock(&project, text);
        assert_eq!(start(text).code(0).stdout, text);
        project.setup_results().into_iter().find(|new| !before.contains(new)).unwrap()
    };
    let [old, large, recent] = ["old", "large", "recent"].map(store);
    let age = |result: &std::path::Path, days: u64| {
        let time = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        for path in [result.to_owned(), result.join("result.json")] {
            fs::File::open(path).unwrap().set_modified(time).unwrap();
        }
    };
    let mut record: serde_json::Value =
        serde_json::from_str(&project.read(large.join("result.json"))).unwrap();
    record["size"]["bytes"] = (20_u64 << 30).into();
    project.write(large.join("result.json"), record.to_string());
    age(&old, 15);
    age(&large, 13);
    age(&recent, 12);
    let last = store("last");
    assert_eq!([&old, &large, &recent].map(|result| result.exists()), [false, false, true]);

    // A machine that loses power can leave a file empty.
    project.write(last.join("files/home/made"), "");
    assert_eq!(start("damaged").code(0).says("it is damaged").stdout, "last");
    assert_eq!((last.exists(), project.setups()), (false, 5));
    start("fresh --fresh-setup").code(0).says("Running setup");
    assert_eq!(project.setup_results().len(), 1);
    ringwall(&project, "clean").ok();
    assert!(!project.state().join("setups").exists());
}

#[test]
fn a_runner_that_is_killed_while_it_stores_or_copies_a_result_leaves_none_half_made() {
    let setup = "sandbox = { setup = 'seq -f made%g 3000 | xargs touch', setup_inputs = [] }";
    let project = project_on_stand_in(setup);
    project.write(".gitignore", "made*\n");
    project.commit("Ignore what setup makes");
    let count = "ls | grep -c ^made";
    // Each of these is there only from the start of that work to its end.
    for (name, under_way) in
        [("store", "scratch/*/result/files/parts/0"), ("copy", "workspaces/*/.tmp*/parts")]
    {
        let pattern = project.state().join(under_way).display().to_string();
        let is_under_way = || glob::glob(&pattern).unwrap().flatten().next().is_some();
        // On a busy machine the moment can be missed, and then it is tried again.
        let branch = (0..10).map(|number| format!("--branch {name}{number}")).find(|branch| {
            let mut runner = run(&project, &format!("{branch} --fresh-setup"), count).start();
            let deadline = Instant::now() + Duration::from_secs(120);
            while !is_under_way() && !runner.has_ended() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            if !runner.has_ended() {
                runner.signal(Signal::KILL);
            }
            runner.finish();
            is_under_way()
        });
        assert_eq!(project.setup_results().len(), usize::from(name == "copy"));
        assert_eq!(run(&project, &format!("--branch after-{name}"), count).ok(), "3000\n");
        assert_eq!(run(&project, &branch.unwrap(), count).ok(), "3000\n");
    }
    ringwall(&project, "clean").ok();
    assert_tidy(&project);
}

#[test]
fn a_full_disk_leaves_no_result_that_is_half_made() {
    // As some installers do, this one ends well although its write has failed.
    let policy = "[sandbox]
        setup = 'head -c 40M /dev/zero >large || truncate --size -1M large'
        setup_inputs = []";
    let project = project(policy);
    let disk = SmallDisk::mount(&project, "32m");
    project.set_policy(policy);
    let start = |branch: &str| run(&project, &format!("--branch {branch}"), "wc -c <large").run();
    start("none").says("setup's result cannot be kept").says("is full");
    assert_eq!(project.setup_results().len(), 0);
    ringwall(&project, "clean --force").ok();

    disk.resize("64m");
    let whole = format!("{}\n", 40 << 20);
    assert_eq!(start("no-copy").code(0).says("cannot be reused").stdout, whole);
    assert_eq!(project.setup_results().len(), 0);
    disk.resize("160m");
    assert_eq!(start("room").code(0).stdout, whole);
    assert_eq!(start("again").code(0).says("Reusing").stdout, whole);
}
