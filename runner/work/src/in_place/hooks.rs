//! This module lets git's hooks and filters run in the sandbox as they do outside, and warns where
//! the sandbox lacks them or what they call.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::checkout;
use ringwall_base::git::{ConfigText, GitSettings, SettingSource};
use ringwall_base::ui::warn;
use ringwall_sandbox::Launcher;
use ringwall_sandbox::engine::utf8;

use super::repositories::{CheckoutRepository, SandboxView, normalize};
use super::script;
use super::survey::CheckoutSurvey;
use super::warnings::USE_A_CLONE;

/// Git runs these hooks while it makes or checks out a commit.
const HOOKS: [&str; 9] = [
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-rewrite",
    "post-checkout",
    "post-merge",
];

/// A warning names only this many programs, since a hook that tries each way to start one tool
/// would fill the screen.
const NAMED_PROGRAMS: usize = 3;

/// Points git in the sandbox at the folder of hooks that it uses outside, or at none.
pub(super) fn redirect(
    view: &SandboxView,
    repository: &CheckoutRepository,
    config: &mut ConfigText,
) -> Result<()> {
    if let Some(folder) = chosen_folder(repository) {
        let inside = view.inside(&folder).unwrap_or("/dev/null".into());
        config.set("core.hooksPath", utf8(&inside)?);
    }
    Ok(())
}

fn chosen_folder(repository: &CheckoutRepository) -> Option<PathBuf> {
    let chosen = checkout::git(&repository.top, &["config", "--type=path", "core.hooksPath"])?;
    Some(normalize(&repository.top.join(chosen)))
}

/// This is a hook or a filter that git runs, with the programs that it calls.
struct HookOrFilter {
    /// A warning uses this name, such as `the hook .git/hooks/pre-commit`.
    name: String,
    programs: Vec<String>,
    remedy: String,
}

/// Names each hook that the sandbox lacks, and each hook or filter that calls what `image` lacks.
/// `own_programs` are folders of programs that the sandbox has installed for the project.
pub(super) async fn warn_of_failing(
    launcher: &Launcher,
    image: &str,
    found: &CheckoutSurvey,
    settings: &GitSettings,
    own_programs: &[PathBuf],
) {
    let mut callers = hooks(found);
    callers.extend(filters(settings));
    let is_own = |name: &str| {
        let is_in = |folder: &PathBuf| folder.join(name).symlink_metadata().is_ok();
        !name.starts_with('/') && own_programs.iter().any(is_in)
    };
    let called = callers.iter().flat_map(|caller| &caller.programs).map(String::as_str);
    let called = called.filter(|name| !is_own(name)).collect();
    // An image may have no shell to ask, and a start does not need the answer.
    let lacking = launcher.lacking_programs(image, &called).await.unwrap_or_else(|error| {
        warn(format_args!("cannot tell whether git's hooks will work in the sandbox: {error:#}"));
        BTreeSet::new()
    });
    for HookOrFilter { name, programs, remedy } in &callers {
        let missing = programs.iter().filter(|name| lacking.contains(*name)).map(String::as_str);
        let missing = missing.take(NAMED_PROGRAMS).collect::<Vec<_>>().join(", ");
        if !missing.is_empty() {
            warn(format_args!(
                "{name} calls {missing}, which the image lacks, so git may fail there. Add that \
                 with `[sandbox] dockerfile`{remedy}"
            ));
        }
    }
}

fn hooks(CheckoutSurvey { view, repositories, .. }: &CheckoutSurvey) -> Vec<HookOrFilter> {
    let mut callers = Vec::new();
    for hook in repositories.iter().flat_map(installed).collect::<BTreeSet<_>>() {
        let name = format!("the hook {}", hook.strip_prefix(&view.root).unwrap_or(&hook).display());
        if !view.reaches(&hook) {
            warn(format_args!(
                "{name} will not run in the sandbox, which does not get that file. Keep it in the \
                 checkout, with no absolute link on the way"
            ));
        } else if let Ok(Some(text)) = view.read(&hook) {
            let remedy = format!("; or {USE_A_CLONE}, which has no hooks");
            callers.push(HookOrFilter { name, programs: script::programs(&text), remedy });
        }
    }
    callers
}

/// Returns the filters that the repository's own settings define, since git in the sandbox reads
/// those settings.
fn filters(settings: &GitSettings) -> impl Iterator<Item = HookOrFilter> {
    settings.filters().into_iter().filter_map(|(filter, key)| {
        let program = shlex::split(settings.value(key)?)?.into_iter().next()?;
        let runs =
            settings.source(key) == Some(SettingSource::Repository) && settings.uses_filter(filter);
        runs.then(|| HookOrFilter {
            name: format!("git's filter {filter}"),
            programs: script::programs(&program),
            remedy: String::new(),
        })
    })
}

/// Returns the hook scripts that git would run on this machine.
fn installed(repository: &CheckoutRepository) -> Vec<PathBuf> {
    let folder = chosen_folder(repository).unwrap_or(repository.common.join("hooks"));
    let is_runnable = |hook: &PathBuf| {
        hook.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let hooks = HOOKS.iter().map(|name| folder.join(name)).filter(is_runnable);
    // Husky's hooks only call the project's own, one folder up.
    match folder.parent().filter(|_| folder.ends_with(".husky/_")) {
        Some(own) => {
            let scripts = hooks.filter_map(|hook| Some(own.join(hook.file_name()?)));
            scripts.filter(|script| script.is_file()).collect()
        }
        None => hooks.collect(),
    }
}
