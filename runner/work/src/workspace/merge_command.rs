//! This module writes the shell command that takes waiting commits, to suit the present state of
//! the user's repository.

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, Repository, shell_word};

use super::holder::BranchHolder;
use super::parked::WaitingBranch;

/// Returns the command, and how many commits it would bring.
pub(super) fn of(repository: &Repository, waiting: &WaitingBranch) -> Result<(String, u64)> {
    let target = match repository.tip(&waiting.branch)? {
        Some(tip) => Some((waiting.branch.clone(), tip)),
        None => renamed(repository, &waiting.branch)?,
    };
    let Some((branch, old)) = target else { return new_branch(repository, waiting) };
    let holder = BranchHolder::of(repository, &branch)?;
    let top = match &holder {
        BranchHolder::Checkout(checkout) => checkout.top(),
        BranchHolder::Busy { top, .. } if top.exists() => top,
        _ => repository.top(),
    };
    let mut commands = Vec::new();
    if top != repository.top() {
        commands.push(format!("cd {}", shell_word(&top.to_string_lossy())));
    }
    let switch = match holder {
        BranchHolder::Missing(_) => "git switch --ignore-other-worktrees",
        _ => "git switch",
    };
    let own = shell_word(branch.as_str());
    let name = shell_word(waiting.name.as_str());
    let mut count = repository.git(["rev-list", "--count", waiting.tip.as_str(), "--not"]);
    count = count.arg(old.as_str());

    // A merge would bring back what the user has dropped, or is about to.
    let is_rebasing = matches!(holder, BranchHolder::Busy { .. });
    if let Some(start) = &waiting.start
        && (is_rebasing || !repository.contains(&old, start)?)
    {
        let own_commits = format!("{start}..{}", waiting.tip);
        if repository.git(["rev-list", "-1", "--merges", &own_commits]).text()?.is_empty() {
            let onto = revision(repository, &branch)?;
            let start = start.short();
            // `rebase.updateRefs` would rewrite the user's other branches too.
            let git = git_without(repository, "rebase.updateRefs")?;
            commands.extend([
                format!("{git} rebase --autostash --onto {onto} {start} {name}"),
                format!("{switch} -C {own}"),
                format!("git branch -D {name}"),
            ]);
        } else {
            // A rebase would redo each merge, and so could bring other files than the work has.
            let tree =
                repository.git(["rev-parse", &format!("{}^{{tree}}", waiting.tip)]).text()?;
            let message = shell_word(&format!("Take the work on {}", waiting.name));
            let whole = format!("git commit-tree -p {} -m {message} {tree:.10}", start.short());
            commands.extend([
                format!("{switch} {own}"),
                format!("git cherry-pick --keep-redundant-commits $({whole})"),
                format!("git branch -m {name} taken-{}", waiting.tip.short()),
            ]);
        }
        return Ok((commands.join(" && "), count.arg(start.as_str()).text()?.parse()?));
    }
    if holder.checkout().is_none() {
        commands.push(format!("{switch} {own}"));
    }
    let options = [
        (" --autostash", has_changes(holder.checkout().unwrap_or(repository))?),
        (" --ff", repository.setting("merge.ff")?.as_deref() == Some("only")),
        (" --allow-unrelated-histories", repository.merge_base(&old, &waiting.tip)?.is_none()),
    ];
    let options: String =
        options.iter().filter(|(_, applies)| *applies).map(|(text, _)| *text).collect();
    let git = git_without(repository, &format!("branch.{branch}.mergeOptions"))?;
    commands.push(format!("{git} merge{options} {}", revision(repository, &waiting.name)?));
    Ok((commands.join(" && "), count.text()?.parse()?))
}

/// Returns the start of a git command that turns off the setting `key`, if the user has set it.
fn git_without(repository: &Repository, key: &str) -> Result<String> {
    let unset = repository.setting(key)?.map(|_| format!(" -c {}", shell_word(&format!("{key}="))));
    Ok(format!("git{}", unset.unwrap_or_default()))
}

/// Finds the branch that `branch` was renamed to, with its tip. This works because a reflog moves
/// with its branch.
pub(super) fn renamed(
    repository: &Repository,
    branch: &Branch,
) -> Result<Option<(Branch, Commit)>> {
    let entry = format!("--grep-reflog=Branch: renamed {} to ", branch.reference());
    let log = ["log", "--walk-reflogs", "--branches", "-1", "--no-show-signature", "--format=%gD"];
    let found = repository.git(log).args(["--fixed-strings", &entry]).attempt()?;
    let found = String::from_utf8_lossy(&found.stdout).into_owned();
    let Some(Ok(name)) = found.split_once("@{").map(|(name, _)| name.parse()) else {
        return Ok(None);
    };
    Ok(repository.tip(&name)?.map(|tip| (name, tip)))
}

/// Returns the command for commits whose branch is gone. They wait until any ordinary branch has
/// them.
fn new_branch(repository: &Repository, waiting: &WaitingBranch) -> Result<(String, u64)> {
    let branches = repository.branches()?;
    let is_free = |name: &String| {
        let is_below =
            |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        let mut others = branches.iter().map(|(other, _)| other.as_str());
        others.all(|other| !is_below(other, name) && !is_below(name, other))
    };
    let flat = waiting.branch.as_str().replace('/', "-");
    let mut names = [waiting.branch.to_string()]
        .into_iter()
        .chain((2..).map(|number| format!("{flat}-{number}")));
    let name = shell_word(&names.find(is_free).unwrap_or_default());
    let count = repository.git(["rev-list", "--count", waiting.tip.as_str(), "--not"]);
    let count = count.args(["--exclude=sandbox/*", "--exclude=sandbox+*/*", "--branches"]);
    let count = count.args(waiting.start.iter().map(Commit::as_str)).text()?.parse()?;
    Ok((format!("git branch {name} {}", revision(repository, &waiting.name)?), count))
}

/// Returns a name for `branch` that git cannot take for a tag of the same name.
fn revision(repository: &Repository, branch: &Branch) -> Result<String> {
    let is_hidden = repository.resolve(&format!("refs/tags/{branch}"))?.is_some();
    Ok(shell_word(&if is_hidden { branch.reference() } else { branch.to_string() }))
}

fn has_changes(checkout: &Repository) -> Result<bool> {
    let status = ["status", "--porcelain", "--untracked-files=no", "--ignore-submodules"];
    Ok(!checkout.git(status).env("GIT_OPTIONAL_LOCKS", "0").attempt()?.stdout.is_empty())
}
