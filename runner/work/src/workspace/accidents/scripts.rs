//! These scripts are what the agent and the user do. Each script gets a file's name as `$f`.
//! `put FILE` writes a version that no file has had, of the same size as every other. A script may
//! fail.

pub(super) const FILES: &[&str] = &["a", "b", "new", "dir/c", "dir/new one", "notes.log"];

pub(super) const PRELUDE: &str = r#"
    put() { mkdir -p "$(dirname "$1")"; count=$((count + 1)); echo $count >"$1"; touch -d @$count "$1"; }
    commit() { put "$1"; git add --force -- "$1"; git commit -m "Write $count" -- "$1"; }
    set -e
"#;

pub(super) const FIRST: &str = "git init --initial-branch=main; echo '*.log' >.gitignore
    put a; put b; put dir/c; git add --all; git commit -m Start
    git switch --create work; commit b; commit mine";

pub(super) const COMMIT: &str = r#"commit "$f""#;

pub(super) const AGENT: &[&str] = &[
    r#"put "$f""#,
    r#"put "$f"; git add --all; git commit -m All"#,
    r#"git status; put next; touch -r "$f" next; mv next "$f"; git commit -am Replace"#,
    r#"git status; put next; touch -r "$f" next; cp -p next "$f"; rm next"#,
    r#"git update-index --assume-unchanged "$f"; put "$f""#,
    r#"git update-index --skip-worktree "$f"; put "$f""#,
    r#"git config core.checkStat minimal; git config core.trustCtime false; git status
        put next; touch -r "$f" next; mv next "$f"; git add --all; git commit -m Replace"#,
    r#"git config status.showUntrackedFiles no; put "$f""#,
    r#"put "$f"; git add "$f"; git show "HEAD:$f" >"$f""#,
    r#"put "$f"; git stash --include-untracked"#,
    r#"git rm "$f"; git commit -m Remove"#,
    r#"git switch --create side; commit "$f""#,
    r#"git switch --detach; commit "$f"; git rev-parse HEAD >>.git/left-detached; git switch work"#,
    r#"git switch main; commit "$f"; git switch work"#,
    r#"git switch --orphan empty; put "$f""#,
    r#"git switch work"#,
    r#"git merge --no-edit side || git merge --abort"#,
    r#"git branch --move work renamed"#,
    r#"commit "$f"; git tag "v$count"; git reset --hard HEAD~"#,
    r#"put "$f"; git commit --all --amend --no-edit"#,
    r#"git reset --hard HEAD~"#,
    r#"put "$f"; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -i --autostash HEAD"#,
    r#"put "$f"; GIT_EDITOR='kill -9 $PPID #' git commit --all"#,
    r#"git worktree add --detach .git/more; cd .git/more; commit "$f""#,
    r#"cd dir; git init; put inner; git add inner; git commit -m Inner; rm inner"#,
    r#"git pack-refs --all; git update-index --split-index"#,
];

pub(super) const USER: &[&str] = &[
    r#"commit "$f""#,
    r#"put "$f""#,
    r#"put "$f"; git add --force "$f""#,
    r#"rm "$f""#,
    r#"git update-index --assume-unchanged "$f"; put "$f""#,
    r#"put "$f"; git stash"#,
    r#"git reset --hard HEAD~"#,
    r#"git reset --soft HEAD~"#,
    r#"git commit --amend -m "Reworded $count""#,
    r#"git reset --hard HEAD~; git reflog expire --expire=now --all; git gc --prune=now"#,
    r#"GIT_SEQUENCE_EDITOR='sed -i 1s/^pick/edit/' git rebase -i HEAD~"#,
    r#"git commit --amend -m "Edited $count"; git rebase --continue"#,
    r#"git rebase --abort"#,
    r#"git revert --no-commit HEAD"#,
    r#"git bisect start HEAD HEAD~2"#,
    r#"git switch main"#,
    r#"git switch main; commit "$f""#,
    r#"git switch work"#,
    r#"git switch main; git branch --force work work~"#,
    r#"git switch main; git branch --delete --force work"#,
    r#"git branch --move work mine"#,
    r#"git branch --move work work/old"#,
    r#"git branch sandbox"#,
    r#"git branch sandbox/work main"#,
    r#"git branch sandbox/work/mine"#,
    r#"git tag sandbox/work main; git tag work main"#,
    r#"git branch --delete --force sandbox/work"#,
    r#"git merge --no-edit refs/heads/sandbox/work || git merge --abort"#,
    r#"git config merge.ff only; git config branch.work.mergeOptions '--strategy ours'"#,
    r#"git switch main; git worktree add ../linked work"#,
    r#"git switch main; git worktree add ../linked work; mv ../linked ../moved"#,
    r#"touch .git/refs/heads/work.lock"#,
];

/// A user runs this script before taking waiting commits, as the printed reasons ask.
pub(super) const TIDY: &str = r#"set +e
    rm -f .git/refs/heads/work.lock
    if [ -d ../moved ]; then git -C ../moved worktree repair; fi
    for folder in . ../linked ../moved; do (
        cd $folder || exit
        git rebase --abort; git merge --abort; git revert --abort; git bisect reset
        git ls-files -z | git update-index --no-assume-unchanged -z --stdin
        git stash --all
    ) done"#;
