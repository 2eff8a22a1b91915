use std::os::unix::fs::{PermissionsExt, symlink};

use ringwall_base::git::sample::Sample;

use super::*;

/// Makes a commit on top of `parent` that no branch has, like one that has just come back.
fn arrived(sample: &Sample, parent: &str, path: &str) -> Commit {
    let parent = sample.repository.resolve(parent).unwrap().unwrap();
    sample.repository.commit_files(&parent, &[(path, "agent's\n")], "Work").unwrap()
}

fn landed(sample: &Sample, branch: &str, tip: &Commit) -> Landing {
    land(&sample.repository, &branch.parse().unwrap(), tip, &["./ci/Dockerfile".into()]).unwrap()
}

#[track_caller]
fn waits(sample: &Sample, branch: &str, tip: &Commit) -> Parked {
    let before = sample.git(&format!("rev-parse {branch}"));
    let Landing::Parked(parked) = landed(sample, branch, tip) else { panic!("it landed") };
    assert_eq!(sample.git(&format!("rev-parse {branch}")), before);
    assert_eq!(sample.git(&format!("rev-parse {}", parked.waiting_on)), tip.as_str());
    parked
}

#[test]
fn a_branch_moves_with_whichever_checkout_has_it_and_no_hook_runs() {
    let sample = Sample::new();
    for hook in ["post-merge", "reference-transaction"].map(|number| format!(".git/hooks/{number}"))
    {
        sample.write(&hook, "#!/bin/sh\ntouch hooked\n");
        let path = sample.repository.top().join(hook);
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    sample.git("branch idle");
    sample.git("worktree add -b linked linked");
    for branch in ["main", "idle", "linked"] {
        let tip = arrived(&sample, branch, &format!("{branch}.txt"));
        assert!(matches!(landed(&sample, branch, &tip), Landing::Landed { commits: 1, .. }));
        assert_eq!(landed(&sample, branch, &tip), Landing::Nothing);
    }
    assert_eq!(sample.read("main.txt"), sample.read("linked/linked.txt"));
    assert_eq!(sample.git("status --porcelain"), "?? linked/");
}

#[test]
fn an_ignored_file_is_not_overwritten_now_or_by_a_later_switch() {
    let sample = Sample::new();
    sample.commit(&[(".gitignore", ".env\ncache/\n"), (".env", "mine"), ("cache/a", "mine")]);
    for (number, path) in [".env", ".env/below", "cache", "cache/a"].iter().enumerate() {
        let branch = format!("b{number}");
        sample.git(&format!("branch {branch}"));
        let parked = waits(&sample, &branch, &arrived(&sample, "main", path));
        assert!(parked.reason.contains("your ignored"), "{}", parked.reason);
    }
    let tip = arrived(&sample, "main", ".env");
    waits(&sample, "main", &tip);
    assert_eq!(sample.read(".env"), "mine");

    sample.git("clean -fX .env");
    assert!(matches!(landed(&sample, "main", &tip), Landing::Landed { .. }));
    assert_eq!(sample.git("branch --list sandbox/main"), "");
}

#[test]
fn an_ignored_file_is_not_lost_with_a_folder_that_becomes_a_file() {
    let sample = Sample::new();
    sample.commit(&[(".gitignore", ".env\n"), ("config/a", "")]);
    sample.git("branch idle");
    sample.git("rm -r config");
    let tip = sample.commit(&[("config", "")]);
    sample.git("reset --hard idle");
    sample.write("config/.env", "mine");
    assert!(waits(&sample, "idle", &tip).reason.contains("ignored config/.env"));
}

#[test]
fn the_user_s_uncommitted_changes_are_not_overwritten() {
    let sample = Sample::new();
    sample.git("config merge.autoStash true");
    sample.write("README", "mine");
    assert!(waits(&sample, "main", &arrived(&sample, "main", "README")).reason.contains("README"));
    assert_eq!(sample.read("README"), "mine");
}

#[test]
fn a_moved_branch_and_commits_that_still_wait_are_not_overwritten() {
    let sample = Sample::new();
    let first = arrived(&sample, "main", "first");
    sample.commit(&[("mine", "")]);
    assert_eq!(waits(&sample, "main", &first).command, "git merge sandbox/main");
    let second = waits(&sample, "main", &arrived(&sample, "main", "second"));
    assert_eq!(second.waiting_on.as_str(), "sandbox/main+2");
    assert_eq!(sample.git("rev-parse sandbox/main"), first.as_str());
    assert_eq!(parked::parked(&sample.repository).unwrap()[1], second);

    sample.git("merge --no-edit sandbox/main sandbox/main+2");
    assert_eq!(parked::parked(&sample.repository).unwrap(), []);
    let third = arrived(&sample, "main", "third");
    assert!(matches!(landed(&sample, "main", &third), Landing::Landed { .. }));
}

#[test]
fn a_change_to_a_setting_waits_under_any_spelling_and_through_a_link() {
    let sample = Sample::new();
    sample.git("config core.hooksPath .husky/_");
    symlink("tools/codex", sample.repository.top().join(".codex")).unwrap();
    sample.git("config include.path ../.gitconfig");
    sample.write(".git/hooks/keep", "");
    symlink("../../tools/hook", sample.repository.top().join(".git/hooks/pre-push")).unwrap();
    sample.commit(&[("tools/codex/config.toml", ""), ("tools/hook", "")]);
    let settings = "ringwall.toml RingWall.TOML .claude/settings.json web/.mcp.json \
        tools/codex/config.toml .husky/pre-commit ci/Dockerfile .lfsconfig .gitconfig tools/hook";
    for path in settings.split(' ') {
        assert!(waits(&sample, "main", &arrived(&sample, "main", path)).reason.contains(path));
        sample.git("branch -D sandbox/main");
    }
    for path in ["tools/other", "docs/ringwall.toml.md", ":(odd"] {
        let tip = arrived(&sample, "main", path);
        assert!(matches!(landed(&sample, "main", &tip), Landing::Landed { .. }));
    }
}

/// Tries to land `tip`, which was made on the commit `base`, and expects it to wait.
#[track_caller]
fn waits_after(sample: &Sample, base: &Commit, tip: &Commit) -> Parked {
    let prior = PriorCommits { base: Some(base.clone()), ..PriorCommits::default() };
    let landing = land_after(&sample.repository, &"main".parse().unwrap(), &prior, tip, &[]);
    let Landing::Parked(parked) = landing.unwrap() else { panic!("it landed") };
    parked
}

#[track_caller]
fn take(sample: &Sample, parked: &Parked) {
    let mut shell = std::process::Command::new("sh");
    let ran = shell.args(["-c", &parked.command]).current_dir(sample.repository.top()).output();
    assert!(ran.as_ref().unwrap().status.success(), "{}: {ran:?}", parked.command);
    assert_eq!(parked::parked(&sample.repository).unwrap(), []);
}

#[test]
fn a_commit_that_the_user_dropped_does_not_land_as_the_agent_s_amended_copy() {
    let sample = Sample::new();
    let base = sample.commit(&[("secret", "")]);
    sample.git("commit --amend --message Amended");
    let tip = sample.repository.head().unwrap();
    sample.git("reset --hard HEAD~");
    sample.git("reflog expire --expire=now --all");
    assert!(waits_after(&sample, &base, &tip).reason.contains("a copy of"));
}

#[test]
fn the_command_for_work_with_a_merge_brings_just_the_files_that_the_work_has() {
    let sample = Sample::new();
    let base = sample.commit(&[("dropped", "")]);
    let side = arrived(&sample, "main", ".mcp.json");
    let fixed = arrived(&sample, "main", "fix");
    let merge = sample.git(&format!("commit-tree -m Merge -p {base} -p {side} {fixed}^{{tree}}"));
    sample.git("reset --hard HEAD~");
    take(&sample, &waits_after(&sample, &base, &merge.parse().unwrap()));
    assert_eq!(sample.git("ls-files"), "README\nfix");
}

#[test]
fn the_commands_work_under_the_user_s_settings_and_what_was_taken_and_dropped_waits_no_more() {
    let sample = Sample::new();
    sample.git("config branch.main.mergeOptions --ff-only");
    sample.git("config rebase.updateRefs true");
    let base = sample.repository.head().unwrap();
    let first = arrived(&sample, "main", "first");
    let mine = sample.commit(&[("mine", "")]);
    take(&sample, &waits_after(&sample, &base, &first));
    sample.git("reset --hard HEAD~");
    assert_eq!(parked::parked(&sample.repository).unwrap(), []);

    let second = arrived(&sample, "main", "second");
    sample.git(&format!("branch backup {second}"));
    sample.git("reset --hard HEAD~");
    take(&sample, &waits_after(&sample, &mine, &second));
    assert_eq!(sample.git("ls-files"), "README\nsecond");
    assert_eq!(sample.git("rev-parse backup"), second.as_str());
}
