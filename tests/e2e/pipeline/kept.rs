//! These tests check steps that leave more than their commits, and users who move things during a
//! run.

use std::fs;

use ringwall_lab::{Project, wait_until};
use rustix::process::Signal;

use super::crashes::ledger;
use super::{add_units, changed, list, prompt, receipt, ringwall, set_agent, text};

const ONE_STEP: &str = "pipeline = { steps = ['implement'], retries = 1 }";

#[test]
fn what_a_step_leaves_beside_its_commits_is_kept_and_setup_s_files_are_not() {
    let project = Project::new();
    let script = r#"
        case $name in
        side) put answer 42; git switch -qc side; put more 43 ;;
        trespasses) told 'leave its scope' || { put first 41; put ringwall.toml ''; }; put answer 42 ;;
        adds-all) printf '4\n2\n' >answer; git add -A; git commit -qm All ;;
        esac
        end"#;
    let setup = "sandbox.setup = 'mkdir -p .venv; cd .venv; seq 1579 | xargs touch'";
    set_agent(&project, &format!("{setup}\n{ONE_STEP}"), script);
    add_units(&project, &["side", "trespasses", "adds-all"]);
    let runs = project.with_stand_in(|| ringwall(&project, "work 1 2 3 --parallel 3 --json").run());
    let runs = runs.code(0).json();
    let [side, trespasses, adds_all] = list(&runs) else { panic!("{runs}") };

    let record = "changes/0003-adds-all/record.md";
    assert_eq!(changed(&project, text(&adds_all["branch"])), format!("answer {record}"));
    assert_eq!((&adds_all["change"]["files"], list(&adds_all["kept"])), (&2.into(), &[][..]));
    ringwall(&project, "status 3").run().code(0).says("2 files");
    let refused = text(&trespasses["kept"][0]["path"]);
    assert_eq!(project.read(format!("{refused}/first")), "41\n");

    ringwall(&project, "status 1")
        .run()
        .code(0)
        .says("Kept, and not taken")
        .says("refs/heads/side is only there");
    let command = text(&side["kept"][0]["command"]);
    ringwall(&project, "status").run().code(0).says(command);
    let merge = "git switch -q feature-0001-side; git merge -q side";
    let open = ringwall(&project, command.strip_prefix("ringwall ").unwrap());
    open.args(["--no-setup", "--", "sh", "-ec", merge]).run().code(0).says("Landed 2 commits");
    assert_eq!(changed(&project, text(&side["kept"][0]["branch"])), "answer more");
    assert!(list(&receipt(&project, "r1")["kept"]).is_empty());
}

#[test]
fn a_step_goes_on_past_a_lock_that_git_left_and_mends_commits_that_are_unsound() {
    let project = Project::new();
    let starts = ledger(&project);
    let script = r#"
        if told gitmodulesName; then
            git reset -q --soft HEAD~2; git rm -qf .gitmodules; git commit -qm Mended
        elif [ -e answer ]; then
            git commit -qam Rest
            printf '[submodule "../x"]\npath = x\n' >.gitmodules
            git add .gitmodules; git commit -qm Unsound
        else
            put answer 41; echo 42 >answer
            GIT_EDITOR='curl -fsS https://ledger.test/editor #' git commit -qa &
            trap '' TERM INT; kill -STOP $$
        fi
        end"#;
    set_agent(&project, &format!("network.allow = ['ledger.test']\n{ONE_STEP}"), script);
    add_units(&project, &["answer"]);
    let mut work = ringwall(&project, "work 1").start();
    wait_until("the editor", || starts().len() == 1 || work.has_ended());
    work.signal(Signal::KILL);
    work.finish().code(137);
    let clone = ringwall(&project, "status --json").run().code(0).json()["clones"][0].clone();
    assert!(fs::exists(format!("{}/.git/index.lock", text(&clone["path"]))).unwrap());

    ringwall(&project, "work 1").run().code(0);
    assert_eq!(project.git(["show", "feature-0001-answer:answer"]), "42");
    let step = &receipt(&project, "1")["steps"][0];
    assert!(text(&step["refusals"][0]).contains("gitmodulesName"), "{step}");
    assert!(prompt(&project, "r1/01-implement").contains("begun before"));
}

#[test]
fn the_clone_of_a_run_that_is_replaced_is_kept_although_its_record_is_damaged() {
    let project = Project::on_stand_in();
    let script = r#"if [ -e again ]; then put answer 42; end; fi; echo half >draft; end '' failed"#;
    set_agent(&project, ONE_STEP, script);
    add_units(&project, &["answer"]);
    let failed = ringwall(&project, "work 1 --json").run().code(1).json()[0].clone();
    assert_eq!(failed["kept"][0]["command"], "ringwall work r1");
    fs::write(format!("{}.json", text(&failed["kept"][0]["path"])), "{").unwrap();

    project.sh("git switch -q feature-0001-answer; touch again").ok();
    project.commit("Ask again");
    ringwall(&project, "work 1 --restart").run().code(0).says("draft is not committed");
    let kept = &receipt(&project, "r1")["kept"][0];
    assert_eq!(kept["command"], "ringwall run --branch feature-0001-answer--r1-implement");
    assert_eq!(project.read(format!("{}/draft", text(&kept["path"]))), "half\n");
    ringwall(&project, "clean 1 --force").run().code(0).says("Deleted");
}

#[test]
fn a_run_brings_back_no_commit_that_the_user_dropped_and_goes_on_in_a_renamed_folder() {
    let project = Project::new();
    let script = "put answer 42; touch ~/working; until [ -e ~/go ]; do sleep 0.1; done; end";
    set_agent(&project, ONE_STEP, script);
    add_units(&project, &["answer"]);
    let branch = "feature-0001-answer";
    project.sh(&format!("git switch -qc {branch}; touch wrong; git add wrong")).ok();
    project.commit("Wrong");

    let mut work = ringwall(&project, "work 1").start();
    let runs = project.home.join(".local/state/ringwall/projects");
    let home =
        || Some(runs.read_dir().ok()?.next()?.ok()?.path().join("runs/r1/01-implement/home"));
    let home = home().unwrap();
    wait_until("the agent", || home.join("working").exists() || work.has_ended());
    let moved = project.scratch("moved");
    fs::rename(&project.dir, &moved).unwrap();
    project.write(home.join("go"), "");
    let claim = format!("claim {}", project.dir.display());
    work.finish().code(4).says(&claim);

    let there = |line: &str| ringwall(&project, line).dir(&moved).run();
    there(&claim).code(0);
    there("work 1 --step").code(3).says("paused");
    project.sh("git reset --hard main").dir(&moved).ok();
    for _ in 0..2 {
        there("work 1").code(3).says("1 commit waits");
    }
    let command = there("status --json").code(0).json()["parked"][0]["command"].clone();
    project.sh(text(&command)).dir(&moved).ok();
    let run = there("work 1 --json").code(0).json()[0].clone();
    assert_eq!((text(&run["id"]), &run["steps"][0]["launches"]), ("r1", &1.into()));
    assert_eq!(project.read(moved.join("answer")), "42\n");
    assert!(!moved.join("wrong").exists() && !project.dir.exists());
}
