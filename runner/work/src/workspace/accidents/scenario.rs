//! This module sets up the user's checkout and the agent's clone, and looks into each with plain
//! git.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;
use ringwall_sandbox::stand_in::StandIn;
use tempfile::TempDir;

use super::scripts;
use crate::workspace::{CloneReaders, Workspace};

/// These settings trust every folder, because a clone that root made is given to another user.
const SYSTEM_SETTINGS: &str = "[safe]\ndirectory = *\n[user]\nname = Sample\nemail = sample@lab.test\n[core]\neditor = true\n";

pub(super) struct Scenario {
    pub(super) repository: Repository,
    pub(super) workspace: Workspace,
    /// These are the commits that the agent made.
    pub(super) own_commits: BTreeSet<String>,
    /// This count makes each script's versions of a file differ from every other script's.
    scripts_run: u32,
    project: Project,
    folder: TempDir,
}

/// This is the state of the checkout or of the clone. A version of a file is the id of its blob.
#[derive(Debug, PartialEq)]
pub(super) struct GitState {
    /// This map and the next give the version of each path, on the disk and in the index.
    pub(super) files: BTreeMap<String, String>,
    pub(super) staged: BTreeMap<String, String>,
    pub(super) staged_changes: String,
    /// These are the versions that a ref, a stash or a worktree's HEAD leads to.
    pub(super) committed: BTreeSet<String>,
    /// This set holds the branch's commits, and the next those of the branches on which commits
    /// wait.
    pub(super) on_branch: BTreeSet<String>,
    pub(super) waiting: BTreeSet<String>,
    pub(super) other_refs: BTreeSet<String>,
    /// A rebase or a bisect is under way on the branch.
    pub(super) is_busy: bool,
    /// This is true if nothing was done but to commit on the branch.
    pub(super) is_plain: bool,
}

impl Scenario {
    pub(super) fn new() -> Scenario {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().join("checkout");
        fs::create_dir(&top).unwrap();
        fs::write(folder.path().join("gitconfig"), SYSTEM_SETTINGS).unwrap();
        let first = format!("{}count=1000\n{}", scripts::PRELUDE, scripts::FIRST);
        assert!(shell(folder.path(), &top, &first).output().unwrap().status.success());
        let project = Project::at(&top).unwrap().kept_in(&folder.path().join("state"));
        Scenario {
            repository: Repository::around(&top).unwrap(),
            workspace: Workspace::of_branch(&project, &branch()).unwrap(),
            own_commits: BTreeSet::new(),
            scripts_run: 0,
            project,
            folder,
        }
    }

    /// Resumes the clone or makes one, as `ringwall run` does.
    pub(super) async fn start(&mut self) {
        if self.workspace.folder().has_clone() {
            return self.workspace.resume(&self.readers(u32::MAX), &self.repository).await.unwrap();
        }
        // If the user has left no branch of that name, the test has them create it again.
        self.as_user("git branch --move work/old \"old$count\"", "");
        self.as_user("git rev-parse --verify refs/heads/work || { rm -f .git/refs/heads/work.lock; git branch work main; }", "");
        let tip = self.repository.tip(&branch()).unwrap().unwrap();
        self.workspace.make(&self.repository, &branch(), &tip).unwrap();
    }

    /// Returns readers that fail after `answers` questions. They have no container, which is safe
    /// only because the agent is this test.
    pub(super) fn readers(&self, answers: u32) -> CloneReaders {
        self.readers_on(StandIn::default().failing_offline_after(answers))
    }

    /// Returns readers whose `program` fails if its first argument is `verb`, and says nothing.
    pub(super) fn readers_that_fail_at(&self, program: &str, verb: &str) -> CloneReaders {
        let script = format!(
            r#"mkdir -p bin; printf '#!/bin/sh\n[ $1 != {verb} ] && exec %s "$@"' \
                "$(command -v {program})" >bin/{program}
            chmod +x bin/{program}; printf %s "$PWD/bin:$PATH""#
        );
        self.readers_on(
            StandIn::default().with_env("PATH", self.output(self.folder.path(), &script)),
        )
    }

    fn readers_on(&self, engine: StandIn) -> CloneReaders {
        let engine = engine.with_env("GIT_CONFIG_SYSTEM", self.folder.path().join("gitconfig"));
        CloneReaders { launcher: Arc::new(engine).launcher(&self.project), image: String::new() }
    }

    pub(super) fn as_agent(&mut self, script: &str, file: &str) {
        let clone = self.workspace.folder().path();
        let commits = |scenario: &Scenario| scenario.lines(&clone, "git rev-list --all");
        let before = commits(self);
        self.act(&clone, script, file);
        self.own_commits.extend(&commits(self) - &before);
        if script != scripts::COMMIT {
            fs::write(clone.join(".git/not-plain"), "").unwrap();
        }
    }

    pub(super) fn as_user(&mut self, script: &str, file: &str) {
        self.act(&self.folder.path().join("checkout"), script, file);
    }

    pub(super) fn run_as_user(&self, script: &str) -> String {
        self.output(self.repository.top(), script)
    }

    fn act(&mut self, folder: &Path, script: &str, file: &str) {
        self.scripts_run += 1;
        let count = 1000 + 10 * self.scripts_run;
        self.output(folder, &format!("{}count={count} f='{file}'\n{script}", scripts::PRELUDE));
    }

    pub(super) fn users_state(&self) -> GitState {
        self.state(self.repository.top(), &[".", "../linked", "../moved"])
    }

    pub(super) fn agents_state(&self) -> GitState {
        self.state(&self.workspace.folder().path(), &["."])
    }

    fn state(&self, top: &Path, worktrees: &[&str]) -> GitState {
        let mut files = BTreeMap::new();
        let mut staged = BTreeMap::new();
        let mut staged_changes = String::new();
        for worktree in worktrees.iter().filter(|worktree| top.join(worktree).exists()) {
            let listed = self.output(&top.join(worktree), LIST_FILES);
            let [names, ids, index, changes] = listed.split("--\n").collect::<Vec<_>>()[..] else {
                panic!("{listed}")
            };
            let whole =
                |path: &str| format!("{worktree}/{path}").trim_start_matches("./").to_owned();
            files.extend(names.lines().map(whole).zip(ids.lines().map(str::to_owned)));
            let entries = index.lines().filter_map(|line| line.split_once('\t'));
            staged.extend(entries.map(|(entry, path)| (whole(path), entry[7..47].to_owned())));
            staged_changes.push_str(changes);
        }
        let listed = self.output(top, LIST_HISTORY);
        let parts: Vec<_> =
            listed.split("--\n").map(|part| part.lines().map(str::to_owned).collect()).collect();
        let [committed, on_branch, waiting, other_refs, busy]: [BTreeSet<_>; 5] =
            parts.try_into().unwrap();
        let is_busy = !busy.is_empty();
        let is_plain = !top.join(".git/not-plain").exists();
        GitState {
            files,
            staged,
            staged_changes,
            committed,
            on_branch,
            waiting,
            other_refs,
            is_busy,
            is_plain,
        }
    }

    fn lines(&self, folder: &Path, script: &str) -> BTreeSet<String> {
        self.output(folder, script).lines().map(str::to_owned).collect()
    }

    fn output(&self, folder: &Path, script: &str) -> String {
        String::from_utf8(shell(self.folder.path(), folder, script).output().unwrap().stdout)
            .unwrap()
    }
}

const LIST_FILES: &str = r#"
    names=$(find . -name .git -prune -o -type f -printf '%P\n')
    if [ -n "$names" ]; then echo "$names"; echo --; echo "$names" | git hash-object --stdin-paths; else echo --; fi
    echo --; git ls-files --stage; echo --; git diff --cached --raw"#;

/// This runs some hundred times, so it starts a program only if `any` of its files exists.
const LIST_HISTORY: &str = r#"
    blobs() { git rev-list --objects --no-object-names --all "$@" |
        git cat-file --batch-check='%(objecttype) %(objectname)' | sed -n 's/^blob //p'; }
    any() { for file; do [ ! -e "$file" ] || return 0; done; false; }
    held='.git/rebase-merge/autostash .git/left-detached'
    blobs $(any .git/logs/refs/stash && git stash list --format=%H) $(any $held && cat $held)
    if [ -d dir/.git ]; then (cd dir; blobs); fi
    echo --; git rev-list refs/heads/work --
    parked=$(cd .git/logs && any refs/heads/sandbox* &&
        grep -rl 'ringwall: .* | after' refs/heads | grep ^refs/heads/sandbox)
    echo --; for name in $parked; do git rev-list "$name" --; done
    echo --; git for-each-ref --format='%(objectname) %(refname)' | while read -r id name; do
        for own in $parked refs/heads/work; do [ "$own" != "$name" ] || continue 2; done
        echo "$id $name"
    done
    busy='.git/rebase-merge/head-name .git/BISECT_START'
    echo --; any $busy && grep -hxE '(refs/heads/)?work' $busy"#;

fn branch() -> Branch {
    "work".parse().unwrap()
}

fn shell(home: &Path, folder: &Path, script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).current_dir(folder).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home).env("TMPDIR", home);
    shell.env("GIT_CONFIG_SYSTEM", home.join("gitconfig"));
    shell
}
